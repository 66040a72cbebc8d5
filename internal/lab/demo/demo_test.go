package demo

import (
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func TestFilesArriveOnceByEitherUplink(t *testing.T) {
	for name, shovel := range map[string]bool{"relay": false, "shovel": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := labtest.Lab(t, lab.Options{Shovel: shovel, Link: &lab.Shape{Rate: 2e6, RTT: 40 * time.Millisecond}})
			result, err := Run(t.Context(), l, 5)
			labtest.Must(t, err)
			if want := (sim.Tally{Sent: 5, Arrived: 5}); result.Tally != want || result.SentTwice != 1 {
				t.Errorf("got %+v", result)
			}
			whole := result.Hops[3]
			if whole.MedianMS < 20 || whole.MaxMS > 2*float64(labtest.Patience.Milliseconds()) {
				t.Errorf("over a link of 20 ms each way: %+v", whole)
			}
		})
	}
}
