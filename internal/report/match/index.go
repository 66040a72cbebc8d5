package match

import (
	"cmp"
	"math"
	"slices"

	"github.com/metrelay/metrelay/envelope"
)

// A Matcher is an index of one topic's filters: a tree whose edges are found by attribute, operator and value, so
// that a report visits only the filters whose earlier tests it has passed. It is safe for concurrent use.
type Matcher struct {
	root     *node
	stations Lookup
}

// New indexes filters.
func New(stations Lookup, filters ...*Filter) *Matcher {
	var clauses []clause
	for id, f := range filters {
		for _, tests := range alternatives(f.root) {
			slices.SortStableFunc(tests, askingOrder)
			clauses = append(clauses, clause{number: len(clauses), filter: id, tests: tests, copies: 1})
		}
	}
	return &Matcher{root: build(clauses), stations: stations}
}

// Match returns the positions, as given to [New] and ascending, of the filters that want a report. It reuses buf.
func (m *Matcher) Match(r *envelope.Report, buf []int) []int {
	s := subject{report: r, headers: r.Fields(), stations: m.stations}
	found := m.root.collect(&s, buf[:0])
	slices.Sort(found)
	return slices.Compact(found)
}

// A node is reached by the reports that passed the tests on the way to it.
type node struct {
	filters  []int // those with no test left
	branches []branch
	checks   []check
}

// A branch holds the edges that test one attribute.
type branch struct {
	attribute attribute
	values    map[string]*node
	texts     spanTree[string]
	numbers   spanTree[float64]
}

// A check is an edge that no value can find, such as a negation or a pattern. Equal ones are asked once.
type check struct {
	test *condition
	to   *node
}

func (n *node) collect(s *subject, found []int) []int {
	found = append(found, n.filters...)
	for i := range n.branches {
		b := &n.branches[i]
		if len(b.values) > 0 || len(b.texts) > 0 {
			text := s.text(&b.attribute)
			if next := b.values[text]; next != nil {
				found = next.collect(s, found)
			}
			found = b.texts.collect(text, s, found)
		}
		if len(b.numbers) > 0 {
			if number := s.number(&b.attribute); !math.IsNaN(number) {
				found = b.numbers.collect(number, s, found)
			}
		}
	}
	for _, c := range n.checks {
		if c.test.holds(s) {
			found = c.to.collect(s, found)
		}
	}
	return found
}

// askingOrder puts first what the index can look up, and keeps attributes in one order so that filters share edges.
func askingOrder(a, b *condition) int {
	rank := func(c *condition) operator {
		if c.negated {
			return allOf
		}
		return c.operator
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.attribute.name, b.attribute.name))
}
