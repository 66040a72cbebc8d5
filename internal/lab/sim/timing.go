package sim

import (
	"math"
	"slices"
	"time"
)

// Latencies are sorted, and not empty.
type Latencies []time.Duration

// Percentile is the least latency that the given percentage of reports kept to.
func (l Latencies) Percentile(p float64) time.Duration {
	return l[max(int(math.Ceil(p/100*float64(len(l))))-1, 0)]
}

// Within is the percentage of reports that took no longer than limit.
func (l Latencies) Within(limit time.Duration) float64 {
	n, _ := slices.BinarySearch(l, limit+1)
	return 100 * float64(n) / float64(len(l))
}

// flow follows the arrivals of one group's reports that were sent after a moment.
type flow struct {
	group       string
	since, last time.Time
	longest     time.Duration
}

func (f *flow) note(r *expected, now time.Time) {
	if r.group == f.group && !r.due.Before(f.since) {
		f.longest, f.last = max(f.longest, now.Sub(f.last)), now
	}
}

// WatchFlow starts to follow the reports of a group that are sent from now on.
func (c *Checker) WatchFlow(group string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.flow = flow{group: group, since: now, last: now}
}

// Stall is the longest time since WatchFlow in which none of those reports arrived, and whether they are arriving now.
func (c *Checker) Stall() (longest time.Duration, flowing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	quiet := time.Since(c.flow.last)
	return max(c.flow.longest, quiet), c.flow.last.After(c.flow.since) && quiet < time.Second/2
}
