// Package identify works out what a file is, from its name, else from its bulletin heading or BUFR section 1, and
// whether it is whole. It never decodes an observation.
package identify

import (
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/catalog"
)

// Facts are what routes a report. A zero field is unknown.
type Facts struct {
	Code    string
	Station string
	Time    time.Time
	Mark    string // BBB
}

// Rules say in words where each fact came from.
type Rules struct {
	Code    string `json:"code"`
	Station string `json:"station,omitempty"`
	Time    string `json:"time"`
	Mark    string `json:"mark,omitempty"`
}

// A Result always has a code and a time; Warnings say so when they are stand-ins.
type Result struct {
	Facts
	Rules    Rules
	Warnings []string
	// Urgent says that the file is a warning, or holds one.
	Urgent bool
}

const (
	byFlag    = "flag"
	byName    = "file name"
	byHeading = "bulletin heading"
	byClock   = "modification time"
)

// File identifies a file. The facts that are given override all others.
func File(c *catalog.Catalog, name string, body []byte, modified time.Time, given Facts) Result {
	n, h, s := parseName(name), parseHeading(body), parseSection1(body)
	var r Result
	r.Station, r.Rules.Station = first(clue[string]{given.Station, byFlag}, clue[string]{n.station, byName})
	r.Mark, r.Rules.Mark = first(clue[string]{given.Mark, byFlag}, clue[string]{n.mark, byName},
		clue[string]{n.heading.mark, byName}, clue[string]{h.mark, byHeading})
	r.Code, r.Rules.Code = first(clue[string]{given.Code, byFlag}, code(c, n, h, s))
	r.Time, r.Rules.Time = first(clue[time.Time]{given.Time, byFlag}, observed(n, h, s, modified))
	if r.Code == "" {
		r.Code, r.Rules.Code = catalog.Unidentified, "no rule matches"
		r.Warnings = append(r.Warnings, "no rule of the catalog matches it, so it goes under class Z as "+r.Code)
	}
	if r.Rules.Time == byClock {
		r.Warnings = append(r.Warnings, "it gives no observation time, so its modification time stands in")
	}
	r.Urgent = c.Lookup(r.Code).Lane == envelope.LaneUrgent
	return r
}

// A clue is a value, which may be zero, and the rule that gave it.
type clue[T comparable] struct {
	value T
	rule  string
}

func first[T comparable](clues ...clue[T]) (value T, rule string) {
	for _, c := range clues {
		if c.value != value {
			return c.value, c.rule
		}
	}
	return value, ""
}

func code(c *catalog.Catalog, n fileName, h heading, s section1) clue[string] {
	m, ok := c.ByName(n.plain, n.regional)
	if !ok {
		m, ok = c.ByHeading(n.heading.kind)
	}
	if !ok {
		m, ok = c.ByHeading(h.kind)
	}
	// A category is coarse: it would pass off a kind that has a name or heading of its own as another.
	if !ok && s.found && h.kind == "" && n.heading.kind == "" && !n.national {
		m, _ = c.ByCategory(s.category)
	}
	return clue[string]{m.Code, m.Rule}
}

func observed(n fileName, h heading, s section1, modified time.Time) clue[time.Time] {
	type when = clue[time.Time]
	named := when{n.time, byName}
	if n.heading.kind != "" {
		named.value = n.heading.time(n.time)
	}
	filed, _ := first(when{value: n.time}, when{value: s.time}, when{value: modified})
	t, rule := first(named, when{h.time(filed), byHeading}, when{s.time, "BUFR section 1"},
		when{n.heading.time(filed), byName}, when{n.time, byName}, when{modified.UTC().Truncate(time.Second), byClock})
	return when{t, rule}
}
