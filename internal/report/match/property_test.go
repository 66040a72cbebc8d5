package match_test

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/expr-lang/expr"
	amqp "github.com/rabbitmq/amqp091-go"
	"pgregory.net/rapid"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/match"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// Few and overlapping values, so that boundaries are hit often.
func text() *rapid.Generator[string] {
	return rapid.SampledFrom([]string{"", "5", "58", "588", "59", "6", "A", "A.1", "A.10", "B", "福州"})
}

func latitudes(station, attribute string) string {
	if attribute != "lat" {
		return ""
	}
	return map[string]string{"5": "-2", "58": "5", "588": "5.5", "59": "58", "A": "6"}[station]
}

func drawTest(t *rapid.T) string {
	name := rapid.SampledFrom([]string{"IIIII", "TYPE", `header["Own"]`}).Draw(t, "name")
	value := func() string { return strconv.Quote(text().Draw(t, "value")) }
	number := func() string { return rapid.SampledFrom([]string{"-2", "5", "5.5", "6", "58"}).Draw(t, "number") }
	numeric := rapid.SampledFrom([]string{"float(IIIII)", "station.lat"}).Draw(t, "numeric")
	relation := rapid.SampledFrom([]string{"==", "!=", "<", "<=", ">", ">="}).Draw(t, "relation")
	not := rapid.SampledFrom([]string{"", "", "not "}).Draw(t, "not")
	switch rapid.IntRange(0, 8).Draw(t, "kind") {
	case 0:
		return fmt.Sprintf("%s %s %s", name, relation, value())
	case 1:
		return fmt.Sprintf("%s %s %s", value(), relation, name)
	case 2:
		return fmt.Sprintf("%s %sin [%s, %s, %s]", name, not, value(), value(), value())
	case 3:
		return fmt.Sprintf("%s %sstartsWith %s", name, not, value())
	case 4:
		return fmt.Sprintf("%s %s%s %s",
			name, not, rapid.SampledFrom([]string{"endsWith", "contains", "matches"}).Draw(t, "op"), value())
	case 5:
		return fmt.Sprintf("%s %s %s", numeric, relation, number())
	case 6:
		return fmt.Sprintf("%s <= %s < %s", number(), numeric, number())
	case 7:
		return fmt.Sprintf("%s %sin [%s, %s]", numeric, not, number(), number())
	default:
		return strconv.FormatBool(rapid.Bool().Draw(t, "constant"))
	}
}

func drawFilter(t *rapid.T, depth int) string {
	switch rapid.IntRange(0, min(depth*4, 4)).Draw(t, "shape") {
	case 0:
		return drawTest(t)
	case 1:
		return "not (" + drawFilter(t, depth-1) + ")"
	case 2:
		return "(" + drawFilter(t, depth-1) + " or " + drawFilter(t, depth-1) + ")"
	default:
		return "(" + drawFilter(t, depth-1) + " and " + drawFilter(t, depth-1) + ")"
	}
}

func drawFilters(t *rapid.T, depth int) (filters []*match.Filter) {
	for range 20 {
		source := drawFilter(t, depth)
		f, err := match.Parse(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		filters = append(filters, f)
	}
	return filters
}

func drawReport(t *rapid.T) *envelope.Report {
	return &envelope.Report{
		Header: envelope.Header{Station: text().Draw(t, "station"), Code: text().Draw(t, "code")},
		Extra:  amqp.Table{"Own": text().Draw(t, "own")},
	}
}

func number(text string) float64 {
	if v, err := strconv.ParseFloat(text, 64); err == nil {
		return v
	}
	return math.NaN()
}

func TestIndexAgreesWithExpr(t *testing.T) {
	t.Parallel()
	lenientFloat := expr.Function("float", func(args ...any) (any, error) { return number(fmt.Sprint(args[0])), nil })
	rapid.Check(t, func(t *rapid.T) {
		filters := drawFilters(t, 4)
		index := match.New(latitudes, filters...)
		for range 8 {
			r := drawReport(t)
			env := map[string]any{
				"IIIII": r.Station, "TYPE": r.Code, "header": r.Extra,
				"station": map[string]float64{"lat": number(latitudes(r.Station, "lat"))},
			}
			got := index.Match(r, nil)
			for i, f := range filters {
				program, err := expr.Compile(f.String(), lenientFloat, expr.Optimize(false))
				if err != nil {
					t.Fatal(err)
				}
				want, err := expr.Run(program, env)
				if err != nil {
					t.Fatal(err)
				}
				indexed, alone := slices.Contains(got, i), f.Matches(r, latitudes)
				if want != indexed || want != alone {
					t.Fatalf("%s on %v: expr says %v, the index %v, the filter alone %v", f, env, want, indexed, alone)
				}
			}
		}
	})
}

func TestCoveringIsNeverWrong(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		filters := drawFilters(t, 2)
		all, kept := match.New(latitudes, filters...), match.New(latitudes, match.Uncovered(filters)...)
		for range 30 {
			r := drawReport(t)
			if len(all.Match(r, nil)) > 0 != (len(kept.Match(r, nil)) > 0) {
				t.Fatalf("the uncovered filters differ from all on %+v", r)
			}
			for _, i := range all.Match(r, nil) {
				for _, f := range filters {
					if f.Covers(filters[i]) && !f.Matches(r, latitudes) {
						t.Fatalf("%s is said to cover %s, but misses %+v", f, filters[i], r)
					}
				}
			}
		}
	})
}
