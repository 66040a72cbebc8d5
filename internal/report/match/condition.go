package match

import (
	"regexp"
	"slices"
	"strings"
)

// The operators, in the order in which the index asks them: the cheapest and most selective first.
type operator uint8

const (
	oneOf operator = iota
	inTexts
	inNumbers
	endsWith
	contains
	matches
	allOf
	anyOf
)

// A condition is a test of one attribute, or a group of conditions. Only tests are negated.
type condition struct {
	operator operator
	parts    []*condition // allOf, anyOf

	attribute attribute
	negated   bool
	values    map[string]bool // oneOf
	texts     span[string]    // inTexts
	numbers   span[float64]   // inNumbers
	literal   string          // endsWith, contains, matches
	pattern   *regexp.Regexp  // matches
}

func constant(value bool) *condition {
	if value {
		return &condition{operator: allOf}
	}
	return &condition{operator: anyOf}
}

// group joins conditions, flattens groups of its own kind, and makes one span of two bounds.
func group(kind operator, conditions ...*condition) *condition {
	g := &condition{operator: kind}
	for _, c := range conditions {
		switch {
		case c.operator != kind:
			g.add(c)
		case len(g.parts) == 0:
			g.parts = c.parts
		default:
			for _, part := range c.parts {
				g.add(part)
			}
		}
	}
	if len(g.parts) == 1 {
		return g.parts[0]
	}
	return g
}

func (c *condition) add(part *condition) {
	if c.operator == allOf && !part.negated && (part.operator == inTexts || part.operator == inNumbers) {
		for _, other := range c.parts {
			if other.operator == part.operator && other.attribute == part.attribute && !other.negated {
				other.texts, other.numbers = other.texts.intersect(part.texts), other.numbers.intersect(part.numbers)
				return
			}
		}
	}
	c.parts = append(c.parts, part)
}

func (c *condition) depth() int {
	deepest := 0
	for _, part := range c.parts {
		deepest = max(deepest, 1+part.depth())
	}
	return deepest
}

func (c *condition) holds(s *subject) bool {
	switch c.operator {
	case allOf:
		return !slices.ContainsFunc(c.parts, func(part *condition) bool { return !part.holds(s) })
	case anyOf:
		return slices.ContainsFunc(c.parts, func(part *condition) bool { return part.holds(s) })
	default:
		return c.accepts(s.text(&c.attribute))
	}
}

// accepts applies a test to a value of its attribute.
func (c *condition) accepts(value string) bool {
	var result bool
	switch c.operator {
	case oneOf:
		result = c.values[value]
	case inTexts:
		result = c.texts.has(value)
	case inNumbers:
		result = c.numbers.has(toNumber(value))
	case endsWith:
		result = strings.HasSuffix(value, c.literal)
	case contains:
		result = strings.Contains(value, c.literal)
	default:
		result = c.pattern.MatchString(value)
	}
	return result != c.negated
}
