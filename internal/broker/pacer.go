package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	probes     = 4
	firstChunk = 1 << 10
	minChunk   = 256
	maxChunk   = 1 << 20
	// rebaseAfter is how long the smallest window may stay too slow before the path counts as having become longer.
	rebaseAfter = 30 * time.Second
)

// A pacer keeps one connection from filling the queue at the link's bottleneck,
// where another connection's bytes would wait behind its own.
//
// It writes in chunks, and follows each with a request on the other connection.
// The answer shows that the chunk has passed the bottleneck, and how long the
// queue there was. At most four chunks are unanswered, and their size follows
// the measured delay, as in FAST TCP. The kernel's own figures would not do:
// they end at the first proxy.
type pacer struct {
	queueing time.Duration
	free     chan *amqp.Channel

	// Only the socket's writer uses these two.
	probe  *amqp.Channel
	credit int

	mu        sync.Mutex
	chunk     float64
	base      time.Duration         // the round trip of an empty link
	trips     [probes]time.Duration // the latest; their least leaves out a busy machine's jitter
	limited   bool                  // the window, not the writer, set the pace
	roomySeen time.Time             // when the window was last above its floor
}

// YieldTo paces c so that it delays what other sends by about queueing at most,
// while it still fills the link. Both must lead to one broker. Of several
// connections that yield to one, that with the smaller queueing gives way.
func (c *Conn) YieldTo(other *Conn, queueing time.Duration) error {
	p := &pacer{queueing: queueing, free: make(chan *amqp.Channel, probes), chunk: firstChunk, base: time.Hour, roomySeen: time.Now()}
	errs := make(chan error, probes)
	for range probes {
		go func() {
			ch, err := other.Channel()
			if err == nil {
				context.AfterFunc(c.sock.life, func() { _ = ch.Close() })
				p.measure(ch)
			}
			errs <- err
		}()
	}
	for range probes {
		if err := <-errs; err != nil {
			return err
		}
	}
	c.sock.pacer.Store(p)
	return nil
}

// admit waits until some of n bytes may be written, and says how many. Once
// the connection is closing it lets all pass, unpaced.
func (p *pacer) admit(life context.Context, n int) (admitted int, paced bool) {
	if p.credit == 0 {
		limited := len(p.free) <= 1
		select {
		case p.probe = <-p.free:
		case <-life.Done():
			return n, false
		}
		p.mu.Lock()
		p.limited, p.credit = limited, int(p.chunk)
		p.mu.Unlock()
	}
	return min(n, p.credit), true
}

func (p *pacer) sent(n int) {
	if p.credit -= n; p.credit == 0 {
		go p.measure(p.probe)
	}
}

// measure uses basic.qos, which needs no permission and changes nothing.
func (p *pacer) measure(probe *amqp.Channel) {
	start := time.Now()
	if probe.Qos(0, 0, false) == nil {
		p.adjust(time.Since(start), time.Now())
	}
	p.free <- probe
}

func (p *pacer) adjust(trip time.Duration, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.base = min(p.base, trip)
	copy(p.trips[1:], p.trips[:])
	p.trips[0] = trip
	trip = max(slices.Min(p.trips[:]), p.base)
	if p.chunk > minChunk {
		p.roomySeen = now
	} else if now.Sub(p.roomySeen) > rebaseAfter {
		p.base, p.roomySeen = trip, now
	}
	if ratio := float64(p.base+p.queueing) / float64(max(trip, 1)); ratio < 1 || p.limited {
		p.chunk = min(max(p.chunk*(1+min(ratio-1, 1)/probes), minChunk), maxChunk)
	}
}
