package bench

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestMediansRatiosAndVerdicts(t *testing.T) {
	b := &Bench{Options: Options{Runs: 3}, progress: io.Discard}
	rates := func(values ...float64) Trial {
		return func(seed uint64) ([]Figure, error) { return []Figure{{"rate", values[seed]}, {"wait", 7}}, nil }
	}
	c := Case{
		Metrelay: rates(900, 100, 600), Baseline: rates(100, 300, 200),
		Targets: []Target{{Figure: "rate", Ratio: true, AtLeast: 3}, {Figure: "wait", AtMost: 5}},
	}
	if err := b.Measure(c); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	b.report.Print(&out)
	table := strings.Join(strings.Fields(out.String()), " ")
	want := "rate 600 (100 to 900) 200 (100 to 300) 3 >= 3x: met wait 7 7 1 <= 5: MISSED"
	if !strings.Contains(table, want) {
		t.Errorf("the table is %q, want %q in it", table, want)
	}

	lost := errors.New("lost")
	c.Baseline = func(uint64) ([]Figure, error) { return nil, lost }
	if err := b.Measure(c); !errors.Is(err, lost) || len(b.report.Results) != 1 {
		t.Errorf("a failed trial gave %v and %d results", err, len(b.report.Results))
	}
}

func TestALineMeetsAllItsTargetsOrNone(t *testing.T) {
	share := Target{AtLeast: 99, OrBaseline: true}
	bound, ratio := Target{AtMost: 100}, Target{Ratio: true, AtMost: 1.25}
	for _, c := range []struct {
		ours, baseline float64
		targets        []Target
		met            bool
	}{
		{99, 100, []Target{share}, true},
		{80, 80, []Target{share}, true},
		{79, 80, []Target{share}, false},
		{50, 40, []Target{bound, ratio}, true},
		{51, 40, []Target{bound, ratio}, false},
		{101, 100, []Target{bound, ratio}, false},
	} {
		line := newLine("figure", []float64{c.ours}, []float64{c.baseline})
		for _, target := range c.targets {
			line.judge(target)
		}
		if *line.Met != c.met {
			t.Errorf("%g beside %g, for %s: met is %t", c.ours, c.baseline, line.Target, *line.Met)
		}
	}
}
