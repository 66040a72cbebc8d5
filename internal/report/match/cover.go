package match

import (
	"slices"
	"strings"
)

// Covers reports whether f matches every report that g does. It may say false of an intricate pair that does
// cover, but never true of one that does not.
func (f *Filter) Covers(g *Filter) bool { return implies(g.root, f.root) }

// Uncovered returns the filters that no other covers, in their order. Of equal ones it keeps the first.
// Together they match exactly what all the filters do.
func Uncovered(filters []*Filter) []*Filter {
	var kept []*Filter
	for _, f := range filters {
		if !slices.ContainsFunc(kept, func(k *Filter) bool { return k.Covers(f) }) {
			kept = append(slices.DeleteFunc(kept, f.Covers), f)
		}
	}
	return kept
}

func implies(a, b *condition) bool {
	switch {
	case a.operator == anyOf:
		return !slices.ContainsFunc(a.parts, func(part *condition) bool { return !implies(part, b) })
	case b.operator == allOf:
		return !slices.ContainsFunc(b.parts, func(part *condition) bool { return !implies(a, part) })
	case a.operator == oneOf && !a.negated:
		for value := range a.values {
			if !acceptsWhatever(b, a.attribute, value) {
				return false
			}
		}
		return true
	case a.operator == allOf || b.operator == anyOf:
		return slices.ContainsFunc(a.parts, func(part *condition) bool { return implies(part, b) }) ||
			slices.ContainsFunc(b.parts, func(part *condition) bool { return implies(a, part) })
	case a.attribute != b.attribute:
		return false
	case b.operator == oneOf && b.negated:
		for value := range b.values {
			if a.accepts(value) {
				return false
			}
		}
		return true
	case a.operator != b.operator || a.negated != b.negated:
		return false
	case a.negated:
		return narrower(b, a)
	default:
		return narrower(a, b)
	}
}

// acceptsWhatever reports whether c holds for a value of one attribute, whatever the others are.
func acceptsWhatever(c *condition, a attribute, value string) bool {
	switch c.operator {
	case allOf:
		return !slices.ContainsFunc(c.parts, func(part *condition) bool { return !acceptsWhatever(part, a, value) })
	case anyOf:
		return slices.ContainsFunc(c.parts, func(part *condition) bool { return acceptsWhatever(part, a, value) })
	default:
		return c.attribute == a && c.accepts(value)
	}
}

// narrower compares two tests with one operator, leaving negation aside.
func narrower(a, b *condition) bool {
	switch a.operator {
	case inTexts:
		return a.texts.within(b.texts)
	case inNumbers:
		return a.numbers.within(b.numbers)
	case endsWith:
		return strings.HasSuffix(a.literal, b.literal)
	case contains:
		return strings.Contains(a.literal, b.literal)
	default:
		return a.literal == b.literal
	}
}
