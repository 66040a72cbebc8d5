package lab

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Shape is what a link is like, in each direction. The zero value has no limit and no delay.
type Shape struct {
	Rate int           // bits a second, of TCP payload on a Link; 0 is no limit
	RTT  time.Duration // there and back, when idle
}

// ParseShape reads "2mbit,40ms". Either part may be left out.
func ParseShape(text string) (Shape, error) {
	var s Shape
	for part := range strings.SplitSeq(strings.ToLower(text), ",") {
		part = strings.TrimSpace(part)
		if rtt, err := time.ParseDuration(part); err == nil && rtt >= 0 {
			s.RTT = rtt
			continue
		}
		number := strings.TrimRight(part, "kmgbit")
		n, err := strconv.ParseFloat(number, 64)
		rate := n * map[string]float64{"kbit": 1e3, "mbit": 1e6, "gbit": 1e9}[part[len(number):]]
		if err != nil || !(rate >= 1e3 && rate <= 1e11) {
			return Shape{}, fmt.Errorf("link %q: %q is neither a rate (1kbit to 100gbit) nor a round trip (such "+
				"as 40ms)", text, part)
		}
		s.Rate = int(rate)
	}
	return s, nil
}

// packet is how much a connection may put on the link at once: a segment, or a millisecond's worth of a fast link.
func (s Shape) packet() int {
	if s.Rate == 0 {
		return maxPacket
	}
	return min(max(1460, s.Rate/8/1000), maxPacket)
}

const maxPacket = 64 << 10

func (s Shape) transmit(bytes int) time.Duration {
	if s.Rate == 0 {
		return 0
	}
	return time.Duration(bytes) * 8 * time.Second / time.Duration(s.Rate)
}

// buffer is the longest wait at the bottleneck. Like a small router, it holds 64 KiB or a round trip's worth.
func (s Shape) buffer() time.Duration { return max(s.transmit(64<<10), s.RTT) }

// bottleneck is one direction of a link: a single first-in, first-out queue for all connections.
type bottleneck struct {
	mu   sync.Mutex
	free time.Time // when all that is queued will have left
}

// enqueue returns when the bytes reach the far end, and when the buffer has room for their sender's next.
func (b *bottleneck) enqueue(s Shape, bytes int) (arrival, room time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); b.free.Before(now) {
		b.free = now
	}
	b.free = b.free.Add(s.transmit(bytes))
	return b.free.Add(s.RTT / 2), b.free.Add(-s.buffer())
}
