package sim

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Checker ticks off reports at their consumers by the digest of their bodies. It shares no code with the product and
// trusts none of its headers. A report has arrived when every consumer has it.
type Checker struct {
	queues []string

	mu        sync.Mutex
	reports   map[[sha256.Size]byte]*expected
	pending   map[*expected]bool
	tally     Tally
	latencies map[string]Latencies
	ticked    time.Time // when any consumer last got something new
	flow      flow
}

type expected struct {
	name, group, uuid string
	due               time.Time
	seen              uint64 // a bit for each consumer
}

// Tally is the count so far. The last three count deliveries, at any consumer.
type Tally struct {
	Sent     int `json:"sent"`
	Arrived  int `json:"arrived"`
	Repeated int `json:"repeated"`
	// Changed had a body that nobody sent, or another report's file name.
	Changed int `json:"changed"`
	// Disguised had no UUID, or not that of the report's first delivery, so a consumer could not tell a repeat.
	Disguised int `json:"disguised"`
}

// Err is nil when every report has arrived as it was sent.
func (t Tally) Err() error {
	if t.Arrived == t.Sent && t.Changed == 0 && t.Disguised == 0 {
		return nil
	}
	return fmt.Errorf("of %d reports, %d did not reach every consumer; %d deliveries were changed, "+
		"and %d had a wrong UUID", t.Sent, t.Sent-t.Arrived, t.Changed, t.Disguised)
}

// NewChecker returns a checker for the consumers of up to 64 queues.
func NewChecker(queues ...string) *Checker {
	return &Checker{
		queues:    queues,
		reports:   map[[sha256.Size]byte]*expected{},
		pending:   map[*expected]bool{},
		latencies: map[string]Latencies{},
	}
}

// Expect notes a report that is about to be sent. No two may have the same body.
func (c *Checker) Expect(name string, body []byte, group string, due time.Time) {
	digest := sha256.Sum256(body)
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &expected{name: name, group: group, due: due}
	c.reports[digest], c.pending[r] = r, true
	c.tally.Sent++
}

// Tick notes a delivery from a queue.
func (c *Checker) Tick(queue, name, uuid string, body []byte) {
	digest, bit := sha256.Sum256(body), uint64(1)<<slices.Index(c.queues, queue)
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.reports[digest]
	if r == nil || r.name != name {
		c.tally.Changed++
		return
	}
	if r.seen == 0 {
		r.uuid = uuid
	}
	if uuid == "" || uuid != r.uuid {
		c.tally.Disguised++
	}
	if r.seen&bit != 0 {
		c.tally.Repeated++
		return
	}
	c.ticked = time.Now()
	if r.seen |= bit; r.seen == 1<<len(c.queues)-1 {
		delete(c.pending, r)
		c.tally.Arrived++
		c.latencies[r.group] = append(c.latencies[r.group], c.ticked.Sub(r.due))
		c.flow.note(r, c.ticked)
	}
}

// Tally returns the count so far.
func (c *Checker) Tally() Tally {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tally
}

// Await waits until all that was sent has arrived, or nothing new has for as long as patience, and gives the verdict.
func (c *Checker) Await(ctx context.Context, patience time.Duration) error {
	for began := time.Now(); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		c.mu.Lock()
		tally, quiet := c.tally, min(time.Since(c.ticked), time.Since(began))
		c.mu.Unlock()
		if tally.Arrived == tally.Sent || quiet > patience {
			return tally.Err()
		}
	}
	return context.Cause(ctx)
}

// Missing names some of the reports that were due before a time and have not arrived, and says where.
func (c *Checker) Missing(before time.Time, limit int) (missing []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for r := range c.pending {
		for i, queue := range c.queues {
			if r.seen&(1<<i) == 0 && r.due.Before(before) && len(missing) < limit {
				missing = append(missing, fmt.Sprintf("%s, sent at %s, is not in %s",
					r.name, r.due.UTC().Format(time.TimeOnly), queue))
			}
		}
	}
	return missing
}

// Arrived counts a group's reports that have arrived since the last call of Latencies.
func (c *Checker) Arrived(group string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.latencies[group])
}

// Latencies returns, sorted, how long each of a group's reports took since the last call.
func (c *Checker) Latencies(group string) Latencies {
	c.mu.Lock()
	l := c.latencies[group]
	delete(c.latencies, group)
	c.mu.Unlock()
	slices.Sort(l)
	return l
}

// Forget frees the memory of reports that were due before a time and have arrived. A repeat of one counts as changed.
func (c *Checker) Forget(before time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.reports, func(_ [sha256.Size]byte, r *expected) bool {
		return !c.pending[r] && r.due.Before(before)
	})
}
