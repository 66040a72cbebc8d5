// Package chaos sends reports through a lab while it breaks one thing after another, and checks that each arrives.
package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"
)

// Options are the command line's.
type Options struct {
	Seed            uint64
	Faults, Reports int
	Rate            float64
	Only            string
	Patience        time.Duration
	Withhold        bool
}

// Plan is the faults of a run, in order. The same options give the same plan.
type Plan struct {
	Options
	rounds [][]fault // each one fault, or two at once
}

// NewPlan deals the faults like cards, so that none comes twice before all have come. Every fourth round is a pair.
func NewPlan(o Options) (*Plan, error) {
	if o.Faults < 0 || !(o.Rate >= 10) {
		return nil, errors.New("--faults must be 0 or more, and --rate 10 or more")
	}
	only, err := regexp.Compile(o.Only)
	if err != nil {
		return nil, fmt.Errorf("--only: %w", err)
	}
	all := slices.DeleteFunc(faults(), func(f fault) bool { return !only.MatchString(f.name) })
	if len(all) == 0 {
		return nil, fmt.Errorf("no fault's name matches %q: scripts/chaos --help lists them", o.Only)
	}
	p, dice := &Plan{Options: o}, rand.New(rand.NewPCG(o.Seed, 0))
	var deck []int
	for i := range o.Faults {
		if len(deck) == 0 {
			deck = dice.Perm(len(all))
		}
		round := []fault{all[deck[0]]}
		deck = deck[1:]
		if i%4 == 3 && o.Only == "" {
			others := slices.DeleteFunc(slices.Clone(all), func(f fault) bool { return f.place == round[0].place })
			round = append(round, others[dice.IntN(len(others))])
		}
		p.rounds = append(p.rounds, round)
	}
	return p, nil
}

// Names lists the faults.
func Names() (names []string) {
	for _, f := range faults() {
		names = append(names, f.name)
	}
	return names
}
