package match

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
)

// A translator turns expr's syntax tree into conditions, pushing each "not" down to the tests.
type translator struct {
	uses []attribute
}

func (t *translator) condition(n ast.Node, negated bool) (*condition, error) {
	switch n := n.(type) {
	case *ast.BoolNode:
		return constant(n.Value != negated), nil
	case *ast.UnaryNode:
		if n.Operator == "not" || n.Operator == "!" {
			return t.condition(n.Node, !negated)
		}
	case *ast.BinaryNode:
		switch n.Operator {
		case "and", "&&":
			return t.pair(n, joining(allOf, negated), negated)
		case "or", "||":
			return t.pair(n, joining(anyOf, negated), negated)
		case "==", "!=", "<", "<=", ">", ">=":
			return t.comparison(n, negated)
		case "in":
			return t.membership(n, negated)
		case "startsWith", "endsWith", "contains", "matches":
			return t.textTest(n, negated)
		}
	}
	return nil, mistake(n, `expected a comparison such as CCCC == "BEFZ"`)
}

// joining applies De Morgan's laws.
func joining(kind operator, negated bool) operator {
	if negated {
		return allOf + anyOf - kind
	}
	return kind
}

func (t *translator) pair(n *ast.BinaryNode, kind operator, negated bool) (*condition, error) {
	left, err := t.condition(n.Left, negated)
	if err != nil {
		return nil, err
	}
	right, err := t.condition(n.Right, negated)
	if err != nil {
		return nil, err
	}
	return group(kind, left, right), nil
}

func (t *translator) comparison(n *ast.BinaryNode, negated bool) (*condition, error) {
	name, value, relation := n.Left, n.Right, n.Operator
	if isLiteral(name) {
		name, value, relation = value, name, strings.NewReplacer("<", ">", ">", "<").Replace(relation)
	}
	a, err := t.attribute(name)
	if err != nil {
		return nil, err
	}
	return compare(a, relation, value, negated != (relation == "!="))
}

// compare reads the attribute as a number when the value is one.
func compare(a attribute, relation string, value ast.Node, negated bool) (*condition, error) {
	c := &condition{attribute: a, negated: negated}
	if v, ok := numberOf(value); ok {
		if !a.mayBeNumber() {
			return nil, mistake(value, "%s is text: put the value in quotes", a.name)
		}
		c.operator, c.numbers = inNumbers, compared(relation, math.Inf(-1), v, math.Nextafter(v, math.Inf(1)))
		return c, nil
	}
	text, err := textOf(a, value)
	if err != nil {
		return nil, err
	}
	if relation == "==" || relation == "!=" {
		c.operator, c.values = oneOf, map[string]bool{text: true}
	} else {
		c.operator, c.texts = inTexts, compared(relation, "", text, text+"\x00")
	}
	return c, nil
}

func (t *translator) membership(n *ast.BinaryNode, negated bool) (*condition, error) {
	a, err := t.attribute(n.Left)
	if err != nil {
		return nil, err
	}
	if bounds, ok := n.Right.(*ast.BinaryNode); ok && bounds.Operator == ".." {
		return between(a, bounds, negated)
	}
	list, ok := n.Right.(*ast.ArrayNode)
	if !ok {
		return nil, mistake(n.Right, `"in" takes a list such as ["58847", "58846"] or a range such as 58000..58999`)
	}
	texts := &condition{operator: oneOf, attribute: a, negated: negated, values: map[string]bool{}}
	var parts []*condition
	for _, item := range list.Nodes {
		c, err := compare(a, "==", item, negated)
		if err != nil {
			return nil, err
		}
		for value := range c.values {
			texts.values[value] = true
		}
		if c.operator == inNumbers {
			parts = append(parts, c)
		}
	}
	if len(texts.values) > 0 {
		parts = append(parts, texts)
	}
	return group(joining(anyOf, negated), parts...), nil
}

func between(a attribute, bounds *ast.BinaryNode, negated bool) (*condition, error) {
	low, err := compare(a, ">=", bounds.Left, negated)
	if err != nil {
		return nil, err
	}
	high, err := compare(a, "<=", bounds.Right, negated)
	if err != nil {
		return nil, err
	}
	if low.operator != high.operator {
		return nil, mistake(bounds, "a range takes two numbers or two texts")
	}
	low.texts, low.numbers = low.texts.intersect(high.texts), low.numbers.intersect(high.numbers)
	if !low.texts.reaches(low.texts.low) && !low.numbers.reaches(low.numbers.low) {
		return nil, mistake(bounds, "this range is empty: put the lower end first")
	}
	return low, nil
}

func (t *translator) textTest(n *ast.BinaryNode, negated bool) (*condition, error) {
	a, err := t.attribute(n.Left)
	if err != nil {
		return nil, err
	}
	text, err := textOf(a, n.Right)
	if err != nil {
		return nil, err
	}
	c := &condition{attribute: a, negated: negated, literal: text}
	switch n.Operator {
	case "startsWith":
		c.operator, c.texts = inTexts, startingWith(text)
	case "endsWith":
		c.operator = endsWith
	case "contains":
		c.operator = contains
	default:
		c.operator = matches
		if c.pattern, err = regexp.Compile(text); err != nil {
			return nil, mistake(n.Right, "%v", err)
		}
	}
	return c, nil
}

func (t *translator) attribute(n ast.Node) (attribute, error) {
	a, err := attributeOf(n)
	if err == nil && !slices.Contains(t.uses, a) {
		t.uses = append(t.uses, a)
	}
	return a, err
}
