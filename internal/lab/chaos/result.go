package chaos

import (
	"fmt"
	"io"

	"github.com/metrelay/metrelay/internal/lab/sim"
)

// MaxRepeats bounds the repeats of one fault, at both consumers together: for each, what dispatch had published
// but not journalled, and what the consumer had handled but not acked.
const MaxRepeats = 2 * (dispatchWindow + sim.ConsumerPrefetch)

// dispatchWindow is how many simulated reports fit the 2 MiB that dispatch has under way.
const dispatchWindow = 5000

// Result is the outcome of a run.
type Result struct {
	Seed uint64 `json:"seed"`
	sim.Tally
	Rounds []Round `json:"faults"`
}

// Round is the outcome of a fault, or of a pair.
type Round struct {
	Fault string `json:"fault"`
	// Stall is the longest wait for a new report, in seconds: from the fault where something takes over, else from the
	// repair.
	Stall   float64 `json:"stall_s"`
	Target  float64 `json:"target_s,omitempty"`
	Repeats int     `json:"repeats"`

	faults int
}

func describe(faults []fault) Round {
	if len(faults) == 2 {
		return Round{Fault: faults[0].name + " and " + faults[1].name, faults: 2}
	}
	return Round{Fault: faults[0].name, Target: faults[0].resume.Seconds(), faults: 1}
}

func (r Round) late() bool { return r.Target > 0 && r.Stall > r.Target }

func (r Round) String() string {
	text := fmt.Sprintf("%s: %d repeats, stalled %.1f s", r.Fault, r.Repeats, r.Stall)
	if r.late() {
		text += fmt.Sprintf(", OVER the target of %g s", r.Target)
	}
	return text
}

func (r Result) tooManyRepeats() error {
	for _, round := range r.Rounds {
		if round.Repeats > round.faults*MaxRepeats {
			return fmt.Errorf("%s caused %d repeats, over the bound of %d for each fault",
				round.Fault, round.Repeats, MaxRepeats)
		}
	}
	return nil
}

// Print writes the totals, and the faults after which flow was slow to resume.
func (r Result) Print(out io.Writer) {
	most := 0
	for _, round := range r.Rounds {
		most = max(most, round.Repeats)
		if round.late() {
			fmt.Fprintln(out, round)
		}
	}
	fmt.Fprintf(out, "seed %d, %d faults: %d reports sent, %d not arrived, %d changed\n",
		r.Seed, len(r.Rounds), r.Sent, r.Sent-r.Arrived, r.Changed)
	fmt.Fprintf(out, "%d repeats, at most %d from one fault (the bound is %d); %d could not be told by their UUID\n",
		r.Repeated, most, MaxRepeats, r.Disguised)
}
