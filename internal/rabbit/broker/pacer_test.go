package broker

import (
	"testing"
	"time"
)

// The link here is arithmetic, so that the test shows the control loop and not the machine.
func TestPacerFillsALinkAndKeepsItsQueueShort(t *testing.T) {
	const queueing, trip = 60 * time.Millisecond, 40 * time.Millisecond
	const settling, end = 5 * time.Second, 20 * time.Second
	type onTheWay struct {
		probe
		left, answered time.Duration
	}
	for _, bytesPerSecond := range []int{32e3, 250e3, 12e6} {
		p, began := newPacer(queueing), time.Now()
		p.base = trip
		for range probes {
			p.free <- nil
		}
		var flying []onTheWay
		var now, busyUntil, longest time.Duration
		for carried := 0; ; {
			for len(p.free) > 0 {
				n, _ := p.admit(t.Context(), maxChunk)
				busyUntil, p.credit = max(busyUntil, now)+time.Duration(n)*time.Second/time.Duration(bytesPerSecond), 0
				flying = append(flying, onTheWay{p.probe, now, busyUntil + trip})
				if now > settling {
					carried, longest = carried+n, max(longest, busyUntil-now)
				}
			}
			first := flying[0]
			now, flying = first.answered, flying[1:]
			p.adjust(first.probe, now-first.left, began.Add(now))
			if p.free <- nil; now < end {
				continue
			}
			share := float64(carried) / (end - settling).Seconds() / float64(bytesPerSecond)
			if share < 0.98 || longest > queueing*3/2 {
				t.Errorf("at %d bytes a second the link is %.0f%% full, and its queue up to %s long",
					bytesPerSecond, 100*share, longest)
			}
			break
		}
	}
}
