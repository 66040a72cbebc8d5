package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/lab/sim"
)

// Figure is one measured number. Its name holds its unit, as in "reports/s".
type Figure struct {
	Name  string
	Value float64
}

// Trial does a case's work once, with inputs made from the seed. It fails if anything was lost.
type Trial func(seed uint64) ([]Figure, error)

// Case is one piece of work, done by metrelay and perhaps by a baseline.
type Case struct {
	Name         string
	Metrelay     Trial
	BaselineName string
	Baseline     Trial // nil if there is none
	Targets      []Target
	Long         bool // it runs once, unless --runs says otherwise
}

// Target bounds the median of a figure or, with Ratio, that median over the baseline's. One bound is set.
type Target struct {
	Figure          string
	Ratio           bool
	AtLeast, AtMost float64
	// OrBaseline lowers AtLeast to the baseline's median, where that is less.
	OrBaseline bool
}

// Measure runs a case's two sides in turn, --runs times, and adds the medians to the report.
func (b *Bench) Measure(c Case) error {
	if !strings.Contains(c.Name, b.Case) {
		return nil
	}
	runs := cmp.Or(b.Runs, 3)
	if c.Long {
		runs = cmp.Or(b.Runs, 1)
	}
	sides := [2]struct {
		name   string
		trial  Trial
		values map[string][]float64
	}{{"metrelay", c.Metrelay, map[string][]float64{}}, {c.BaselineName, c.Baseline, map[string][]float64{}}}
	var names []string
	for run := range runs {
		for _, side := range sides {
			if side.trial == nil {
				continue
			}
			fmt.Fprintf(b.progress, "%s, %s: %s, run %d of %d\n", b.row, c.Name, side.name, run+1, runs)
			figures, err := side.trial(b.Seed + uint64(run))
			if err != nil {
				return fmt.Errorf("%s, by %s: %w", c.Name, side.name, err)
			}
			for _, f := range figures {
				if !slices.Contains(names, f.Name) {
					names = append(names, f.Name)
				}
				side.values[f.Name] = append(side.values[f.Name], f.Value)
			}
		}
	}
	result := Result{Row: b.row, Case: c.Name, Baseline: c.BaselineName, Runs: runs}
	for _, name := range names {
		result.Lines = append(result.Lines, newLine(name, sides[0].values[name], sides[1].values[name]))
	}
	for _, t := range c.Targets {
		i := slices.Index(names, t.Figure)
		if i < 0 || result.Lines[i].Metrelay == nil {
			return fmt.Errorf("%s has a target for %q, which it did not measure", c.Name, t.Figure)
		}
		result.Lines[i].judge(t)
	}
	b.report.Results = append(b.report.Results, result)
	return nil
}

func newLine(figure string, ours, baseline []float64) Line {
	l := Line{Figure: figure, Metrelay: spreadOf(ours), Baseline: spreadOf(baseline)}
	if l.Metrelay != nil && l.Baseline != nil && l.Baseline.Median != 0 {
		l.Ratio = l.Metrelay.Median / l.Baseline.Median
	}
	return l
}

func spreadOf(values []float64) *Spread {
	n := len(values)
	if n == 0 {
		return nil
	}
	slices.Sort(values)
	return &Spread{Median: (values[(n-1)/2] + values[n/2]) / 2, Min: values[0], Max: values[n-1]}
}

// judge adds a target to the line, which is met when all its targets are.
func (l *Line) judge(t Target) {
	value, unit := l.Metrelay.Median, ""
	if t.Ratio {
		value, unit = l.Ratio, "x"
	}
	sign, met := ">=", value >= t.AtLeast
	if t.AtLeast == 0 {
		sign, met = "<=", value <= t.AtMost
	}
	text := fmt.Sprintf("%s %g%s", sign, cmp.Or(t.AtLeast, t.AtMost), unit)
	if t.OrBaseline {
		text, met = text+" or the baseline's", met || value >= l.Baseline.Median
	}
	if l.Met != nil {
		text, met = l.Target+" and "+text, met && *l.Met
	}
	l.Target, l.Met = text, &met
}

// Milliseconds is a duration as a figure.
func Milliseconds(name string, d time.Duration) Figure {
	return Figure{name + " ms", d.Seconds() * 1000}
}

// Percentiles are the figures "<group> p50 ms", "<group> p99 ms" and "<group> max ms".
func Percentiles(group string, l sim.Latencies) []Figure {
	return []Figure{
		Milliseconds(group+" p50", l.Percentile(50)),
		Milliseconds(group+" p99", l.Percentile(99)),
		Milliseconds(group+" max", l.Percentile(100)),
	}
}
