// Package identify works out what a file is, from its name, else from its bulletin heading, XML root or BUFR
// section 1, and whether it is whole. It never decodes an observation.
package identify

import (
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/catalog"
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
	n := parseName(name)
	h, content := parseHeading(body)
	in := contents{h, parseSection1(body, len(body)-len(content)+lead), parseDocument(content)}
	var r Result
	r.Station, r.Rules.Station = first(clue[string]{given.Station, byFlag}, clue[string]{n.station, byName})
	r.Mark, r.Rules.Mark = first(clue[string]{given.Mark, byFlag}, clue[string]{n.mark, byName},
		clue[string]{n.heading.mark, byName}, clue[string]{h.mark, byHeading})
	r.Code, r.Rules.Code = first(clue[string]{given.Code, byFlag}, code(c, n, in))
	r.Time, r.Rules.Time = first(clue[time.Time]{given.Time, byFlag}, observed(n, in, modified))
	if r.Code == "" {
		r.Code, r.Rules.Code = standIn(c, n)
		r.Warnings = append(r.Warnings,
			"no rule of the catalog matches it, so it goes under class "+r.Code[:1]+" as "+r.Code)
	}
	if r.Rules.Time == byClock {
		r.Warnings = append(r.Warnings, "it gives no observation time, so its modification time stands in")
	}
	r.Urgent = c.Lookup(r.Code).Lane == envelope.LaneUrgent ||
		namesWarning(c, n) || holdsWarning(c, body) || packsWarning(c, body)
	return r
}

// contents is what the start of a file tells.
type contents struct {
	heading heading
	bufr    section1
	xml     document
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

func code(c *catalog.Catalog, n fileName, in contents) clue[string] {
	m, ok := c.ByName(n.plain, n.regional)
	if !ok && n.unpacked != n.plain {
		m, ok = c.ByName(n.unpacked, n.regional)
	}
	if !ok {
		m, ok = c.ByHeading(n.heading.kind)
	}
	if !ok {
		m, ok = c.ByHeading(in.heading.kind)
	}
	if !ok {
		m, ok = c.ByRoot(in.xml.root)
	}
	// A category is coarse: it would pass off a kind that has a name or heading of its own as another.
	if !ok && in.bufr.found && in.heading.kind == "" && n.heading.kind == "" && !n.national {
		m, _ = c.ByCategory(in.bufr.category)
	}
	return clue[string]{m.Code, m.Rule}
}

// standIn returns the code of a file that no rule matches. It keeps the class that the name gives.
func standIn(c *catalog.Catalog, n fileName) (code, rule string) {
	if m, ok := c.ByClass(n.class); ok {
		return m.Code, m.Rule
	}
	return catalog.Unidentified, "no rule matches"
}

func observed(n fileName, in contents, modified time.Time) clue[time.Time] {
	type when = clue[time.Time]
	var regular time.Time
	if n.regular {
		regular = n.time
	}
	named := when{regular, byName}
	if n.heading.kind != "" {
		named.value = n.heading.time(n.time)
	}
	filed, _ := first(when{value: regular}, when{value: in.bufr.time}, when{value: n.time}, when{value: modified})
	t, rule := first(
		named,
		when{in.heading.time(filed), byHeading},
		when{in.bufr.time, "BUFR section 1"},
		when{in.xml.sent, "CAP <sent>"},
		when{n.heading.time(filed), byName},
		when{n.time, byName},
		when{modified.UTC().Truncate(time.Second), byClock},
	)
	return when{t, rule}
}
