package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Kind is a kind of body that a data code can demand.
type Kind string

// The kinds of body. Any demands nothing.
const (
	Any  Kind = ""
	BUFR Kind = "bufr"
	XML  Kind = "xml"
	JSON Kind = "json"
)

// Entry is what is known about one data code.
type Entry struct {
	Code     string
	Title    string
	TitleZH  string
	Class    string        // the routing key's word for the code's letter: SURF
	Level    string        // the routing key's word for the network: NATIONAL
	Lane     string        // urgent, live or backlog
	Rank     int           // in a backlog: 1 hourly and slower, 2 minute data, 3 bulk
	Every    time.Duration // zero when the data has no schedule
	Offset   time.Duration // of the day's first observation from 00 UTC
	Deadline time.Duration // from the observation until a report is late
	Body     Kind

	names      []string
	headings   []string
	roots      []string
	categories []int
	classes    []string
	regional   bool
}

// Slot returns the scheduled observation time at or before t; t itself when there is no schedule.
func (e Entry) Slot(t time.Time) time.Time {
	return t.Add(-e.Offset).Truncate(e.Every).Add(e.Offset)
}

// row is an entry as a file has it. What a row leaves out stays as it was.
type row struct {
	Code       string    `toml:"code"`
	Title      string    `toml:"title"`
	TitleZH    string    `toml:"title_zh"`
	Level      string    `toml:"level"`
	Lane       string    `toml:"lane"`
	Rank       int       `toml:"rank"`
	Every      string    `toml:"every"`
	Offset     string    `toml:"offset"`
	Deadline   string    `toml:"deadline"`
	Body       *Kind     `toml:"body"`
	Names      *[]string `toml:"names"`
	Headings   *[]string `toml:"headings"`
	Categories *[]int    `toml:"categories"`
	Roots      *[]string `toml:"roots"`
	Classes    *[]string `toml:"classes"`
	Regional   *bool     `toml:"regional"`
}

var (
	codeShape  = regexp.MustCompile(`^[A-Z]\.\d{4}\.\d{4}\.[A-Z]\d{3}$`)
	levelShape = regexp.MustCompile(`^[A-Z0-9_-]{1,32}$`)
)

// CheckCode refuses what is not a four-level data code.
func CheckCode(code string) error {
	if !codeShape.MatchString(code) {
		return fmt.Errorf("%q is not a data code such as A.0001.0044.R001", code)
	}
	return nil
}

// defaults gives what a code's letter alone tells.
func defaults(code string) Entry {
	e := Entry{Code: code, Class: "OTHER", Level: "NATIONAL", Lane: "live", Rank: 1, Deadline: 5 * time.Minute}
	letter, _, _ := strings.Cut(code, ".")
	switch letter {
	case "A":
		e.Class = "SURF"
	case "B":
		e.Class = "UPAR"
	case "C":
		e.Class = "OCEN"
	case "D":
		e.Class = "RADI"
	case "E":
		e.Class = "AGME"
	case "F":
		e.Class, e.Rank = "NAFP", 3
	case "G":
		e.Class = "CAWN"
	case "J":
		e.Class, e.Rank = "RADA", 3
	case "K":
		e.Class, e.Rank = "SATE", 3
	case "M":
		e.Class = "SEVP"
	}
	return e
}

// hasRules reports whether the row says which files carry its code.
func (r row) hasRules() bool {
	return r.Names != nil || r.Headings != nil || r.Roots != nil || r.Categories != nil || r.Classes != nil
}

// over lays the row over e.
func (r row) over(e Entry) (Entry, error) {
	e.Title, e.TitleZH = cmp.Or(r.Title, e.Title), cmp.Or(r.TitleZH, e.TitleZH)
	e.Level, e.Lane, e.Rank = cmp.Or(r.Level, e.Level), cmp.Or(r.Lane, e.Lane), cmp.Or(r.Rank, e.Rank)
	set(&e.Body, r.Body)
	set(&e.names, r.Names)
	set(&e.headings, r.Headings)
	set(&e.categories, r.Categories)
	set(&e.roots, r.Roots)
	set(&e.classes, r.Classes)
	set(&e.regional, r.Regional)
	e.Body = Kind(strings.ToLower(string(e.Body)))
	err := errors.Join(
		setDuration(&e.Every, "every", r.Every),
		setDuration(&e.Offset, "offset", r.Offset),
		setDuration(&e.Deadline, "deadline", r.Deadline))
	return e, cmp.Or(err, e.check())
}

func (e Entry) check() error {
	switch {
	case !levelShape.MatchString(e.Level):
		return fmt.Errorf("level %q must be one word in capitals, such as NATIONAL", e.Level)
	case !slices.Contains([]string{"urgent", "live", "backlog"}, e.Lane):
		return fmt.Errorf("lane %q must be urgent, live or backlog", e.Lane)
	case e.Rank < 1 || e.Rank > 3:
		return fmt.Errorf("rank %d must be 1, 2 or 3", e.Rank)
	case !slices.Contains([]Kind{Any, BUFR, XML, JSON}, e.Body):
		return fmt.Errorf("body %q must be bufr, xml, json or empty", e.Body)
	case e.Every != 0 && (e.Every%time.Minute != 0 || 24*time.Hour%e.Every != 0):
		return fmt.Errorf("every %q must be whole minutes that divide a day", e.Every)
	}
	for _, pattern := range e.names {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("name %q: %w", pattern, err)
		}
	}
	return CheckCode(e.Code)
}

func set[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}

func setDuration(field *time.Duration, key, given string) error {
	if given == "" {
		return nil
	}
	d, err := time.ParseDuration(given)
	if err != nil || d < 0 {
		return fmt.Errorf("%s %q must be a duration such as 5m or 1h", key, given)
	}
	*field = d
	return nil
}

// Answers returns the scheduled time that a report answers, if any.
// A file of many stations bears the time at which it was packed, and a sounding the time of a launch ahead of the hour;
// a station's extra report at 08:20 is not the 08:00 one.
func (e Entry) Answers(observed time.Time, many bool) (time.Time, bool) {
	switch {
	case e.Every == 0:
		return time.Time{}, false
	case e.Every > 6*time.Hour:
		return e.Slot(observed.Add(time.Hour)), true
	}
	slot := e.Slot(observed)
	return slot, many || e.Every <= 10*time.Minute || observed.Sub(slot) < 5*time.Minute
}
