package simulation

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// runFor changes the world, and lets it run with no further fault.
func (w *world) runFor(t *testing.T, span time.Duration, change func()) {
	t.Helper()
	labtest.Must(t, w.step(func([]func()) time.Duration { change(); return 0 }))
	for start := time.Now(); time.Since(start) < span; {
		labtest.Must(t, w.step(func(steps []func()) time.Duration {
			if len(steps) == 0 {
				return 100 * time.Millisecond
			}
			pick(w, steps)()
			return 0
		}))
	}
}

// arrive puts a report into the national intake, and returns its name.
func (w *world) arrive(lane string) string {
	r := w.newReport(lane, 20)
	w.national.queues[w.national.names.Intake].add(
		broker.Message{Exchange: "X.OBS", Key: r.Key, Publishing: r.Publishing(envelope.Raw)})
	return r.FileName
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	warmUp()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(1, map[string]int{})
		defer w.end()
		test(t, w)
	})
}

func TestAQueueThatNeverAnswersHoldsUpTheOthersOnlyOnce(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(w.national)
		w.runFor(t, 2*time.Minute, func() {
			w.inboxes["ALL"].silent = true
			for range 10 {
				w.arrive(envelope.LaneLive)
			}
		})
		w.failures++
		labtest.Must(t, w.checkRepeats())
		w.runFor(t, time.Second, func() { w.arrive(envelope.LaneLive) })
		if left := len(w.national.queues[w.national.names.Intake].messages); left > 0 {
			t.Errorf("%d reports wait in the intake", left)
		}
		w.runFor(t, time.Minute, func() { w.inboxes["ALL"].silent = false })
		labtest.Must(t, w.checkCustody(true))
	})
}

func TestLiveReportsDoNotWaitForRoomInTheBacklog(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.national.queues[w.national.names.Backlog].full = true
		w.sendOld()
		w.start(w.national)
		w.runFor(t, 5*time.Second, func() { w.arrive(envelope.LaneUrgent) })
		labtest.Must(t, w.checkCustody(true))
		labtest.Must(t, w.checkRepeats())
	})
}

func TestAnOverflowThatAnotherServerHasFilledIsNotDeleted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(w.national)
		w.runFor(t, time.Second, func() { w.inboxes["ALL"].full = true; w.arrive(envelope.LaneLive) })
		w.runFor(t, 5*time.Second, func() { w.inboxes["ALL"].full = false })

		name := w.national.names.Overflow("ALL")[1]
		client, err := w.national.connect(t.Context(), w.servers[0])
		labtest.Must(t, err)
		first := overflow.New(overflow.NewBudget(1), bundle.ForLink, name)
		labtest.Must(t, first.Discover(client))
		w.national.queues[name].add(broker.Message{})
		if removed, err := first.Remove(client, time.Now()); removed || err != nil {
			t.Errorf("removed %v: %v", removed, err)
		}
	})
}
