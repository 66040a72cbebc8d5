package bench

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"strconv"
	"text/tabwriter"

	"github.com/metrelay/metrelay/internal/lab"
)

// Report is all that a run measured.
type Report struct {
	Cores    int         `json:"cores"`
	RabbitMQ lab.Version `json:"rabbitmq"`
	Scale    float64     `json:"scale"`
	Seed     uint64      `json:"seed"`
	Results  []Result    `json:"results"`
	Notes    []string    `json:"notes"`
}

// Result is one case.
type Result struct {
	Row      string `json:"row"`
	Case     string `json:"case"`
	Baseline string `json:"baseline,omitempty"`
	Runs     int    `json:"runs"`
	Lines    []Line `json:"figures"`
}

// Line is one figure of a case, for both sides.
type Line struct {
	Figure   string  `json:"figure"`
	Metrelay *Spread `json:"metrelay,omitempty"`
	Baseline *Spread `json:"baseline,omitempty"`
	Ratio    float64 `json:"ratio,omitempty"`
	Target   string  `json:"target,omitempty"`
	Met      *bool   `json:"met,omitempty"`
}

// Spread is a figure over all runs.
type Spread struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

func newReport(o Options) Report {
	return Report{Cores: runtime.NumCPU(), RabbitMQ: lab.DefaultVersion(), Scale: o.Scale, Seed: o.Seed}
}

// Print writes the report as a table for each case.
func (r Report) Print(out io.Writer) {
	fmt.Fprintf(out, "%d cores, RabbitMQ %s, scale %g, seed %d. Medians, with the least and greatest run.\n",
		r.Cores, r.RabbitMQ, r.Scale, r.Seed)
	for _, result := range r.Results {
		fmt.Fprintf(out, "\n%s: %s (runs: %d)\n", result.Row, result.Case, result.Runs)
		table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
		fmt.Fprintf(table, "\tmetrelay\t%s\tratio\ttarget\n", result.Baseline)
		for _, l := range result.Lines {
			ratio, verdict := "", ""
			if l.Ratio != 0 {
				ratio = number(l.Ratio)
			}
			if l.Met != nil {
				verdict = l.Target + map[bool]string{true: ": met", false: ": MISSED"}[*l.Met]
			}
			fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\n", l.Figure, l.Metrelay, l.Baseline, ratio, verdict)
		}
		table.Flush()
	}
	fmt.Fprintln(out)
	for _, note := range r.Notes {
		fmt.Fprintln(out, note)
	}
}

func (s *Spread) String() string {
	switch {
	case s == nil:
		return ""
	case s.Min == s.Max:
		return number(s.Median)
	}
	return fmt.Sprintf("%s (%s to %s)", number(s.Median), number(s.Min), number(s.Max))
}

// number keeps three digits, or all that stand before the point.
func number(v float64) string {
	if math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}
