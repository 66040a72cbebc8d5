package match

import (
	"cmp"
	"slices"
)

// A span is the values from low up to, but without, high. Comparisons and startsWith all become spans.
type span[T cmp.Ordered] struct {
	low, high T
	endless   bool // there is no high
}

func (s span[T]) has(v T) bool { return v >= s.low && s.reaches(v) }

func (s span[T]) reaches(v T) bool { return s.endless || v < s.high }

func (s span[T]) endsAfter(o span[T]) bool { return !o.endless && s.reaches(o.high) }

func (s span[T]) within(o span[T]) bool { return s.low >= o.low && !s.endsAfter(o) }

func (s span[T]) intersect(o span[T]) span[T] {
	if s.endsAfter(o) {
		s.high, s.endless = o.high, false
	}
	s.low = max(s.low, o.low)
	return s
}

// compared returns the values that stand in a relation to v. next is the smallest value above v.
func compared[T cmp.Ordered](operator string, least, v, next T) span[T] {
	switch operator {
	case "<":
		return span[T]{low: least, high: v}
	case "<=":
		return span[T]{low: least, high: next}
	case ">":
		return span[T]{low: next, endless: true}
	case ">=":
		return span[T]{low: v, endless: true}
	default:
		return span[T]{low: v, high: next}
	}
}

func startingWith(prefix string) span[string] {
	for end := []byte(prefix); len(end) > 0; end = end[:len(end)-1] {
		if last := &end[len(end)-1]; *last < 0xff {
			*last++
			return span[string]{low: prefix, high: string(end)}
		}
	}
	return span[string]{low: prefix, endless: true}
}

// A spanTree finds the spans that hold a value. It is a sorted slice read as a binary tree, where each root knows
// the span of its subtree that ends last.
type spanTree[T cmp.Ordered] []spanEdge[T]

type spanEdge[T cmp.Ordered] struct {
	span, last span[T]
	to         *node
}

func newSpanTree[T cmp.Ordered](edges map[span[T]][]clause) spanTree[T] {
	tree := make(spanTree[T], 0, len(edges))
	for s, clauses := range edges {
		tree = append(tree, spanEdge[T]{span: s, last: s, to: build(clauses)})
	}
	slices.SortFunc(tree, func(a, b spanEdge[T]) int { return cmp.Compare(a.span.low, b.span.low) })
	if len(tree) > 0 {
		tree.findLast()
	}
	return tree
}

func (t spanTree[T]) findLast() span[T] {
	mid := len(t) / 2
	for _, side := range []spanTree[T]{t[:mid], t[mid+1:]} {
		if len(side) == 0 {
			continue
		}
		if last := side.findLast(); last.endsAfter(t[mid].last) {
			t[mid].last = last
		}
	}
	return t[mid].last
}

func (t spanTree[T]) collect(v T, s *subject, found []int) []int {
	for len(t) > 0 {
		mid := len(t) / 2
		root := &t[mid]
		if !root.last.reaches(v) {
			break
		}
		if v < root.span.low {
			t = t[:mid]
			continue
		}
		if root.span.has(v) {
			found = root.to.collect(s, found)
		}
		found = t[:mid].collect(v, s, found)
		t = t[mid+1:]
	}
	return found
}
