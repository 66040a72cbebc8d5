package overflow

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/topology"
)

const (
	measureEvery = 5 * time.Second
	// diskMargin is what the overflows leave free above the broker's own limit, since draining them needs room too.
	diskMargin = 512 << 20
	// notice is how long before the budget is used up, at the present rate, the alarm comes: more than a night shift.
	notice = 12 * time.Hour
	// trendSpan is the time over which that rate is taken, so that one large file is no trend.
	trendSpan = 10 * time.Minute
)

// A Meter keeps a budget true to the broker's figures, and raises its alarm.
type Meter struct {
	Budget *Budget
	API    *management.Client
	Topics []topology.Names
	// Active reports whether this server serves any topic. A standby raises no alarm.
	Active func() bool
	Alarms *alarm.Set

	samples []sample
}

type sample struct {
	at   time.Time
	used int64
}

// Run works until ctx ends. A call to the management API may delay its return.
func (m *Meter) Run(ctx context.Context) {
	for ; ctx.Err() == nil; broker.Sleep(ctx, measureEvery) {
		m.measure()
		if text := m.trouble(time.Now()); text != "" && m.Active() {
			m.Alarms.Raise("overflow", "budget", text)
		} else {
			m.Alarms.Clear("overflow", "budget")
		}
	}
}

// measure leaves the budget to its own count while the API is away, which has an alarm of its own.
func (m *Meter) measure() {
	queues, err := m.API.ListQueuesWithParametersIn(m.API.VHost, url.Values{"columns": {"name,message_bytes"}})
	if err != nil {
		return
	}
	nodes, err := m.API.ListNodes()
	if err != nil {
		return
	}
	diskRoom := int64(math.MaxInt64)
	for _, n := range nodes {
		if n.DiskFree > 0 { // A node that is down reports none.
			diskRoom = min(diskRoom, int64(n.DiskFree-n.DiskFreeLimit-diskMargin))
		}
	}
	hasStatistics := diskRoom < math.MaxInt64
	sizes := map[string]*int64{}
	for _, q := range queues {
		if slices.ContainsFunc(m.Topics, func(n topology.Names) bool { return n.IsOverflow(q.Name) }) {
			if sizes[q.Name] = nil; hasStatistics {
				sizes[q.Name] = &q.MessagesBytes
			}
		}
	}
	m.Budget.correct(sizes, diskRoom)
}

// trouble says what an operator must know of the budget, if anything.
func (m *Meter) trouble(now time.Time) string {
	const remedy = "start the consumers that are behind, mend the link, or raise overflow_size and the broker's disk"
	used, room := m.Budget.usage()
	m.samples = append(m.samples, sample{now, used})
	for len(m.samples) > 1 && now.Sub(m.samples[1].at) >= trendSpan {
		m.samples = m.samples[1:]
	}
	held := humanize.IBytes(uint64(used))
	span, grown := now.Sub(m.samples[0].at), used-m.samples[0].used
	hours := span.Hours() * float64(room) / float64(max(grown, 1))
	switch {
	case room <= 0:
		return fmt.Sprintf("the overflows hold %s and have no more room, so a subscriber that is behind "+
			"skips reports: %s", held, remedy)
	case span >= trendSpan && grown > 0 && hours < notice.Hours():
		return fmt.Sprintf("the overflows hold %s, and at the present rate are full in %.1f hours: %s",
			held, hours, remedy)
	case used > 3*room:
		return fmt.Sprintf("the overflows hold %s, over three quarters of their room: %s", held, remedy)
	}
	return ""
}
