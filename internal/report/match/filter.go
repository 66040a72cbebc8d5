// Package match is the filter language and the index that finds, for a report, every filter that wants it.
//
// A filter is parsed by expr's parser into a tree of conditions (parse.go). The tree can be evaluated alone
// (condition.go), compared with another (cover.go), or merged with thousands into an index (index.go).
package match

import (
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/parser"

	"github.com/metrelay/metrelay/envelope"
)

// Limits of one filter. The parser also refuses one of more than 10,000 terms.
const (
	MaxLength  = 64 << 10
	MaxNesting = 12
)

// A Lookup gives an attribute of a station from the station list, or "" if either is unknown. A nil Lookup knows none.
type Lookup func(station, attribute string) string

// A Filter is a parsed expression over a report's headers and its station's attributes. It is safe for concurrent use.
type Filter struct {
	source string
	root   *condition
	uses   []attribute
}

// Parse reads a filter. The empty filter matches every report. An error shows the place of the mistake.
func Parse(source string) (*Filter, error) {
	if len(source) > MaxLength {
		return nil, fmt.Errorf("filter: %d bytes is over the limit of %d; split it between subscriptions",
			len(source), MaxLength)
	}
	source = strings.TrimSpace(strings.TrimPrefix(source, "\ufeff"))
	if source == "" {
		return &Filter{root: constant(true)}, nil
	}
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, explain(err, source)
	}
	var t translator
	root, err := t.condition(tree.Node, false)
	if err != nil {
		return nil, explain(err, source)
	}
	if root.depth() > MaxNesting {
		return nil, fmt.Errorf("filter: and and or are nested more than %d deep", MaxNesting)
	}
	return &Filter{source: source, root: root, uses: t.uses}, nil
}

// String returns the filter as it was written.
func (f *Filter) String() string { return f.source }

// Matches evaluates the filter on one report. For many filters, use [New].
func (f *Filter) Matches(r *envelope.Report, stations Lookup) bool {
	s := subject{report: r, headers: r.Fields(), stations: stations}
	return f.root.holds(&s)
}

// OnStations reports whether the filter reads a report's station, which a file that covers many does not carry.
func (f *Filter) OnStations() bool {
	return slices.ContainsFunc(f.uses, func(a attribute) bool { return a.source == fromStation || a.name == "IIIII" })
}

// NeedsStationList reports whether the filter reads attributes that only the station list has.
func (f *Filter) NeedsStationList() bool {
	return slices.ContainsFunc(f.uses, func(a attribute) bool { return a.source == fromStation })
}

// CheckColumns refuses a filter that reads an attribute which a station list with these columns lacks.
func (f *Filter) CheckColumns(columns []string) error {
	for _, a := range f.uses {
		switch {
		case a.source != fromStation || slices.Contains(columns, a.name):
		case len(columns) == 0:
			return fmt.Errorf("filter: station.%s needs a station list, and the server has none", a.name)
		default:
			return fmt.Errorf("filter: the station list has no column %q; %s", a.name, suggest(a.name, columns))
		}
	}
	return nil
}
