package chaos

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestRunFailsWhenAReportIsWithheld(t *testing.T) {
	t.Parallel()
	plan, err := NewPlan(Options{Seed: 1, Reports: 200, Rate: 200, Patience: 8 * time.Second, Withhold: true})
	labtest.Must(t, err)
	result, err := plan.Run(t.Context(), labtest.Lab(t, lab.Options{}), io.Discard)
	if err == nil || !strings.Contains(err.Error(), "is not in "+lab.MICAPSQueue) || result.Arrived == 0 ||
		result.Arrived >= result.Sent {
		t.Errorf("got %+v and the error %v", result, err)
	}
}

func TestAPlanOfFortyHoldsEveryFault(t *testing.T) {
	t.Parallel()
	plan, err := NewPlan(Options{Seed: 1, Faults: 40, Rate: 100})
	labtest.Must(t, err)
	for _, name := range Names() {
		if !slices.ContainsFunc(plan.rounds, func(round []fault) bool { return round[0].name == name }) {
			t.Errorf("%q is left out", name)
		}
	}
}

func TestPlanFollowsItsSeedAndUsesEveryFault(t *testing.T) {
	t.Parallel()
	deal := func(seed uint64) (firsts []string, pairs int) {
		plan, err := NewPlan(Options{Seed: seed, Faults: len(Names()), Rate: 100})
		labtest.Must(t, err)
		for _, round := range plan.rounds {
			firsts, pairs = append(firsts, round[0].name), pairs+len(round)-1
		}
		return firsts, pairs
	}
	one, pairs := deal(1)
	again, _ := deal(1)
	other, _ := deal(2)
	if !slices.Equal(one, again) || slices.Equal(one, other) {
		t.Error("the order does not follow from the seed")
	}
	if !slices.Equal(slices.Sorted(slices.Values(one)), slices.Sorted(slices.Values(Names()))) || pairs != len(one)/4 {
		t.Errorf("dealt %q, with %d pairs", one, pairs)
	}
}
