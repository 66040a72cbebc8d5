package match

import (
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxCopies bounds how often lists and alternatives may multiply a filter in the index. Past it they are checked
// on the spot, which costs time and no memory.
const maxCopies = 256

// maxIndexed bounds, in the same way, the tests of one "and" that get edges of their own.
const maxIndexed = 6

// A clause is one way for a filter to match: all of its tests hold.
type clause struct {
	number int
	filter int
	tests  []*condition
	copies int
}

// alternatives multiplies a condition out into lists of tests, of which one must hold whole.
func alternatives(c *condition) [][]*condition {
	switch c.operator {
	case anyOf:
		var sum [][]*condition
		for _, part := range c.parts {
			sum = append(sum, alternatives(part)...)
		}
		return sum
	case allOf:
		product := [][]*condition{nil}
		parts := slices.SortedStableFunc(slices.Values(c.parts), askingOrder)
		if len(parts) > maxIndexed {
			product[0], parts = []*condition{{operator: allOf, parts: parts[maxIndexed:]}}, parts[:maxIndexed]
		}
		for _, part := range parts {
			factor := alternatives(part)
			if tooMany(len(product), len(factor)) {
				factor = [][]*condition{{part}}
			}
			var next [][]*condition
			for _, left := range product {
				for _, right := range factor {
					next = append(next, slices.Concat(left, right))
				}
			}
			product = next
		}
		return product
	default:
		return [][]*condition{{c}}
	}
}

// tooMany allows a single list of any length, which grows the index no faster than the filter's text.
func tooMany(copies, factor int) bool { return copies > 1 && factor > 1 && copies*factor > maxCopies }

// edges sorts the clauses that test one attribute next by the value that they ask for.
type edges struct {
	values  map[string][]clause
	texts   map[span[string]][]clause
	numbers map[span[float64]][]clause
}

// build makes the node for clauses: each goes down the edge of its first test.
func build(clauses []clause) *node {
	n := &node{}
	indexed, checked, tests := map[attribute]*edges{}, map[checkKey][]clause{}, map[checkKey]*condition{}
	for _, c := range clauses {
		if len(c.tests) == 0 {
			n.filters = append(n.filters, c.filter)
			continue
		}
		test := c.tests[0]
		c.tests = c.tests[1:]
		if test.negated || test.operator > inNumbers || tooMany(c.copies, len(test.values)) {
			key := keyOf(test)
			checked[key], tests[key] = append(checked[key], c), test
			continue
		}
		if indexed[test.attribute] == nil {
			indexed[test.attribute] = &edges{
				map[string][]clause{},
				map[span[string]][]clause{},
				map[span[float64]][]clause{},
			}
		}
		indexed[test.attribute].add(test, c)
	}
	for a, e := range indexed {
		b := branch{
			attribute: a,
			values:    map[string]*node{},
			texts:     newSpanTree(e.texts),
			numbers:   newSpanTree(e.numbers),
		}
		// The members of a list mostly lead to the same clauses. Sharing their node keeps the index in the CPU's cache.
		shared := map[string]*node{}
		for value, clauses := range e.values {
			key := numbersOf(clauses)
			if shared[key] == nil {
				shared[key] = build(clauses)
			}
			b.values[value] = shared[key]
		}
		n.branches = append(n.branches, b)
	}
	for key, clauses := range checked {
		n.checks = append(n.checks, check{test: tests[key], to: build(clauses)})
	}
	return n
}

func numbersOf(clauses []clause) string {
	var key []byte
	for _, c := range clauses {
		key = binary.AppendUvarint(key, uint64(c.number))
	}
	return string(key)
}

func (e *edges) add(test *condition, c clause) {
	switch test.operator {
	case inTexts:
		e.texts[test.texts] = append(e.texts[test.texts], c)
	case inNumbers:
		e.numbers[test.numbers] = append(e.numbers[test.numbers], c)
	default:
		c.copies *= len(test.values)
		for value := range test.values {
			e.values[value] = append(e.values[value], c)
		}
	}
}

// A checkKey is equal for tests that are the same.
type checkKey struct {
	operator  operator
	attribute attribute
	negated   bool
	texts     span[string]
	numbers   span[float64]
	literal   string
	only      *condition // what is too large to compare equals only itself
}

func keyOf(c *condition) checkKey {
	key := checkKey{c.operator, c.attribute, c.negated, c.texts, c.numbers, c.literal, nil}
	if c.operator >= allOf || len(c.values) > 16 {
		key.only = c
		return key
	}
	var values strings.Builder
	for _, value := range slices.Sorted(maps.Keys(c.values)) {
		values.WriteString(strconv.Quote(value))
	}
	key.literal += values.String()
	return key
}
