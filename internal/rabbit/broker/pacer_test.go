package broker

import (
	"testing"
	"time"
)

const testQueueing = 60 * time.Millisecond

// A line is arithmetic, so that the tests show the control loop and not the machine.
type line struct {
	bytesPerSecond int
	trip           time.Duration
	// loseEvery is how many answers come between two that are sent again, and so hold up the next ones.
	loseEvery int
}

// carry returns how full a pacer keeps the line after it has settled, and the longest queue then.
func (l line) carry(t *testing.T, settling, end time.Duration) (share float64, longest time.Duration) {
	type onTheWay struct {
		probe
		left, answered time.Duration
	}
	p, began := newPacer(testQueueing), time.Now()
	p.base = l.trip
	p.start()
	for range probes {
		p.free <- nil
	}
	var flying []onTheWay
	var now, busyUntil time.Duration
	carried := 0
	for answers := 1; now < end; answers++ {
		for len(p.free) > 0 {
			n, _ := p.admit(t.Context(), maxChunk)
			busyUntil = max(busyUntil, now) + time.Duration(n)*time.Second/time.Duration(l.bytesPerSecond)
			p.credit, flying = 0, append(flying, onTheWay{p.probe, now, busyUntil + l.trip})
			if now >= settling {
				carried, longest = carried+n, max(longest, busyUntil-now)
			}
		}
		first := flying[0]
		if l.loseEvery > 0 && answers%l.loseEvery == 0 {
			first.answered += l.trip
		}
		now, flying = max(now, first.answered), flying[1:]
		p.adjust(first.probe, now-first.left, began.Add(now))
		p.free <- nil
	}
	return float64(carried) / (end - settling).Seconds() / float64(l.bytesPerSecond), longest
}

func TestPacerFillsALinkAndKeepsItsQueueShort(t *testing.T) {
	for _, rate := range []int{32e3, 250e3, 12e6} {
		ground := line{bytesPerSecond: rate, trip: 40 * time.Millisecond}
		share, longest := ground.carry(t, 5*time.Second, 20*time.Second)
		if share < 0.98 || longest > testQueueing*3/2 {
			t.Errorf("at %d bytes a second the link is %.0f%% full, and its queue up to %s long",
				rate, 100*share, longest)
		}
	}
}

func TestPacerFillsASatelliteLinkThatLosesPackets(t *testing.T) {
	satellite := line{bytesPerSecond: 250e3, trip: 600 * time.Millisecond, loseEvery: 50}
	if share, longest := satellite.carry(t, 0, time.Minute); share < 0.7 || longest > 700*time.Millisecond {
		t.Errorf("the link is %.0f%% full, and its queue up to %s long", 100*share, longest)
	}
}
