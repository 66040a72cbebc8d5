package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	probes = 8
	// firstChunk suits a round trip of up to shortTrip. A longer one starts at the same rate, so with larger chunks.
	firstChunk   = 512
	shortTrip    = 50 * time.Millisecond
	longestStart = 16
	// A chunk's own passage counts as queueing, and the chunks must fill a round trip. So past twice longTrip,
	// the queueing that is allowed grows with the round trip.
	longTrip = 180 * time.Millisecond
	minChunk = 256
	maxChunk = 1 << 20
	// mostUnsent keeps a probe from passing its chunk while TCP holds that back, as in its slow start.
	mostUnsent = 16 << 10
	// An answer asks for at most growth times the window that it was sent with. While the link
	// shows no queue, it asks for up to steepest more than the present one.
	growth   = 3
	steepest = 0.18
	// rebaseAfter is how long the smallest window may stay too slow before the path counts as having become longer.
	rebaseAfter = 30 * time.Second
)

// A pacer keeps one connection from filling the queue at the link's bottleneck,
// where another connection's bytes would wait behind its own.
//
// It writes in chunks, and follows each with a request on the other connection.
// The answer shows that the chunk has passed the bottleneck, and how long the
// queue there was. At most eight chunks are unanswered, and their size follows
// the measured delay, as in FAST TCP. The kernel's own figures would not do:
// they end at the first proxy.
type pacer struct {
	queueing time.Duration
	free     chan *amqp.Channel

	// Only the socket's writer uses these.
	probe probe
	// limitedFor is how many more chunks count as limited by the window. Answers often come together.
	limitedFor int
	credit     int
	written    latest

	mu            sync.Mutex
	wanted        latest        // what each answer asks for; their greatest leaves out a busy machine's jitter
	base          time.Duration // the round trip of an empty link
	lastTrip      time.Duration // of the last answer that no lost packet delayed
	roomySeen     time.Time     // when the window was last above its floor
	retransmitted int           // how many answers in a row were put down to a lost packet
}

// latest holds a size for each probe.
type latest [probes]float64

func (l *latest) add(size float64) {
	copy(l[1:], l[:])
	l[0] = size
}

func (l *latest) mean() (mean float64) {
	for _, size := range l {
		mean += size / probes
	}
	return mean
}

// A probe remembers what was on the link ahead of it. Judging its delay by a later window would overshoot.
type probe struct {
	*amqp.Channel
	chunk   float64 // the mean of those that were unanswered
	limited bool    // the window, not the writer, set the pace
}

func newPacer(queueing time.Duration) *pacer {
	p := &pacer{queueing: queueing, free: make(chan *amqp.Channel, probes), base: time.Hour, roomySeen: time.Now()}
	for range probes {
		p.wanted.add(firstChunk)
		p.written.add(firstChunk)
	}
	return p
}

// YieldTo paces c so that it delays what other sends by about queueing at most, or more on a long link,
// while it still fills the link. Both must lead to one broker. Of several
// connections that yield to one, that with the smaller queueing gives way. It returns the round trip.
func (c *Conn) YieldTo(other *Conn, queueing time.Duration) (time.Duration, error) {
	limitUnsent(c.sock.Conn, mostUnsent)
	p := newPacer(queueing)
	errs := make(chan error, probes)
	for range probes {
		go func() {
			ch, err := other.Channel()
			if err == nil {
				context.AfterFunc(c.sock.life, func() { _ = ch.Close() })
				p.measure(probe{Channel: ch, chunk: firstChunk})
			}
			errs <- err
		}()
	}
	for range probes {
		if err := <-errs; err != nil {
			return 0, err
		}
	}
	p.start()
	trip := p.base
	c.sock.pacer.Store(p)
	return trip, nil
}

// start sizes the window once the round trip is known.
func (p *pacer) start() {
	p.lastTrip = p.base
	p.queueing = time.Duration(float64(p.queueing) * max(float64(p.base)/float64(2*longTrip), 1))
	chunk := firstChunk * min(max(float64(p.base)/float64(shortTrip), 1), longestStart)
	for range probes {
		p.wanted.add(chunk)
		p.written.add(chunk)
	}
}

// admit waits until some of n bytes may be written, and says how many. Once
// the connection is closing it lets all pass, unpaced.
func (p *pacer) admit(life context.Context, n int) (admitted int, paced bool) {
	if p.credit == 0 {
		if p.limitedFor--; len(p.free) <= 1 {
			p.limitedFor = probes
		}
		p.probe.limited = p.limitedFor > 0
		select {
		case p.probe.Channel = <-p.free:
		case <-life.Done():
			return n, false
		}
		p.mu.Lock()
		p.credit = int(p.chunk())
		p.mu.Unlock()
		p.written.add(float64(p.credit))
		p.probe.chunk = p.written.mean()
	}
	return min(n, p.credit), true
}

func (p *pacer) chunk() float64 { return slices.Max(p.wanted[:]) }

func (p *pacer) sent(n int) {
	if p.credit -= n; p.credit == 0 {
		go p.measure(p.probe)
	}
}

// measure uses basic.qos, which needs no permission and changes nothing.
func (p *pacer) measure(sent probe) {
	start := time.Now()
	if sent.Qos(0, 0, false) == nil {
		p.adjust(sent, time.Since(start), time.Now())
	}
	p.free <- sent.Channel
}

func (p *pacer) adjust(sent probe, trip time.Duration, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.base = min(p.base, trip)
	if p.chunk() > minChunk {
		p.roomySeen = now
	} else if now.Sub(p.roomySeen) > rebaseAfter {
		p.base, p.roomySeen = trip, now
	}
	ratio := float64(p.base+p.queueing) / float64(max(trip, 1))
	if p.wasRetransmitted(trip) || ratio > 1 && !sent.limited {
		p.wanted.add(p.chunk())
		return
	}
	want := sent.chunk * min(ratio, growth)
	if idle := trip-p.base < p.queueing/4; idle {
		want = max(want, p.chunk()*p.climb(), firstChunk)
	}
	p.wanted.add(min(max(want, minChunk), maxChunk))
	if p.base > longTrip && ratio < 1 { // So long a delay is no jitter, and the next answers come too late.
		for range probes {
			p.wanted.add(p.wanted[0])
		}
	}
}

// wasRetransmitted tells a lost packet from a queue, on a long link. A loss adds much
// of a round trip at once to the answers behind it, while a queue grows by the chunk.
func (p *pacer) wasRetransmitted(trip time.Duration) bool {
	if p.base > longTrip && trip > p.lastTrip+p.base/3 && p.retransmitted < probes {
		p.retransmitted++
		return true
	}
	p.lastTrip, p.retransmitted = trip, 0
	return false
}

// climb is the gentler, the longer the link: news of a queue takes a round trip, and the window grows meanwhile.
func (p *pacer) climb() float64 {
	return 1 + steepest*min(float64(longTrip)/float64(max(p.base, 1)), 1)
}
