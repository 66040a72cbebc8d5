package match

import (
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/metrelay/metrelay/envelope"
)

func attributeOf(n ast.Node) (attribute, error) {
	switch n := n.(type) {
	case *ast.IdentifierNode:
		return named(n)
	case *ast.MemberNode:
		owner, isName := n.Node.(*ast.IdentifierNode)
		property, isText := n.Property.(*ast.StringNode)
		switch {
		case isName && isText && owner.Value == "station":
			return attribute{source: fromStation, name: property.Value}, nil
		case isName && isText && owner.Value == "header":
			return attribute{source: fromExtra, name: property.Value}, nil
		}
	case *ast.BuiltinNode:
		// expr needs int(IIIII) to compare with a number. Here the number is enough, and both are taken.
		if (n.Name == "int" || n.Name == "float") && len(n.Arguments) == 1 {
			if a, err := attributeOf(n.Arguments[0]); err != nil || a.source == fromContract || n.Name == "float" {
				return a, err
			}
		}
		return attribute{}, mistake(n, "the function %s is not available here: compare the header itself", n.Name)
	case *ast.UnaryNode:
		if n.Operator == "not" || n.Operator == "!" {
			return attribute{}, mistake(n, "%q binds tightly: put what follows it in parentheses", n.Operator)
		}
	}
	return attribute{}, mistake(n, `expected a header such as TYPE, header["Name"] or station.lat`)
}

func named(n *ast.IdentifierNode) (attribute, error) {
	names := envelope.HeaderNames()
	if i := slices.Index(names[:], n.Value); i >= 0 {
		return attribute{source: fromContract, field: i, name: n.Value}, nil
	}
	if n.Value == "Key" {
		return attribute{source: fromKey, name: n.Value}, nil
	}
	return attribute{}, mistake(n, "unknown header %s; %s A header of your own is header[%q]",
		n.Value, suggestHeader(n.Value, append(names[:], "Key")), n.Value)
}

func (a attribute) mayBeNumber() bool {
	return a.source == fromExtra || a.source == fromStation ||
		slices.Contains([]string{"IIIII", "Sender", "OTime", "Ver", "TypeTag"}, a.name)
}

func isLiteral(n ast.Node) bool {
	_, isNumber := numberOf(n)
	_, isText := n.(*ast.StringNode)
	return isNumber || isText
}

func numberOf(n ast.Node) (float64, bool) {
	switch n := n.(type) {
	case *ast.IntegerNode:
		return float64(n.Value), true
	case *ast.FloatNode:
		return n.Value, true
	case *ast.UnaryNode:
		v, ok := numberOf(n.Node)
		return -v, ok && n.Operator == "-"
	}
	return 0, false
}

func textOf(a attribute, n ast.Node) (string, error) {
	switch n := n.(type) {
	case *ast.StringNode:
		if a.source == fromStation && slices.Contains([]string{"lat", "lon", "elevation"}, a.name) && n.Value != "" {
			return "", mistake(n, "station.%s is a number: write the value without quotes", a.name)
		}
		return n.Value, nil
	case *ast.NilNode:
		return "", mistake(n, `an absent header is "", not nil`)
	default:
		return "", mistake(n, "expected a value: put text in quotes, as in \"BEFZ\"")
	}
}
