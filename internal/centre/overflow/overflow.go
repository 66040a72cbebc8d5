// Package overflow keeps the reports that the link, a subscriber or the ingest cannot take now, as bundles in quorum
// queues. Custody passes to such a queue by an ordinary confirm, so no position is stored anywhere.
package overflow

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/store"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// An Overflow is the queues in front of one taker. A queue's place among them is its rank, and the lowest goes first.
// Any number of goroutines may fill it, and one drains it.
type Overflow struct {
	budget  *Budget
	packing bundle.Packing
	queues  []*queue
	filled  chan struct{}

	mu       sync.Mutex // keeps Remove and Fill apart
	filling  int
	lastFill time.Time
}

type queue struct {
	name   string
	exists atomic.Bool
	// mayHold spares the broker a request to a queue that was just found empty.
	mayHold atomic.Bool
}

// New returns an overflow whose queues need not exist yet.
func New(budget *Budget, packing bundle.Packing, queues ...string) *Overflow {
	o := &Overflow{budget: budget, packing: packing, filled: make(chan struct{}, 1)}
	for _, name := range queues {
		o.queues = append(o.queues, &queue{name: name})
	}
	return o
}

// Ranks is the number of its queues.
func (o *Overflow) Ranks() int { return len(o.queues) }

// HasRoom reports whether the budget allows more. It is for the caller to wait or skip when it does not.
func (o *Overflow) HasRoom() bool { return o.budget.HasRoom() }

// HasSpare reports whether it holds less than the budget has left. Past reports, which the journal keeps anyway, may
// take no more, so that they never cause a new one to be skipped.
func (o *Overflow) HasSpare() bool {
	_, room := o.budget.usage()
	for _, q := range o.queues {
		room -= o.budget.size(q.name)
	}
	return room > 0
}

// AwaitSpare waits for [Overflow.HasSpare], and reports false if ctx ends first.
func (o *Overflow) AwaitSpare(ctx context.Context) bool { return await(ctx, o.HasSpare) }

// Fill returns nil once the queue of a rank has stored the reports. It makes that queue if need be.
func (o *Overflow) Fill(ctx context.Context, to store.Store, rank int, reports []*envelope.Report) error {
	if len(reports) == 0 {
		return nil
	}
	o.countFill(+1)
	defer o.countFill(-1)
	q, size := o.queues[rank], 0
	var msgs []broker.Message
	for part := range bundle.Split(reports) {
		msg := message(q.name, part, o.packing)
		msgs, size = append(msgs, msg), size+len(msg.Body)
	}
	err := to.Put(ctx, msgs...)
	if err == nil {
		o.budget.add(q.name, size)
	}
	o.found(q) // After an error too: some of the bundles may be there.
	return err
}

// Offer tries once to store reports in a queue that its own policy bounds, and returns those that it has not taken.
func Offer(to broker.Client, queue string, reports []*envelope.Report) (left []*envelope.Report) {
	for part := range bundle.Split(reports) {
		if to.Publish(message(queue, part, bundle.ForStorage))[0].Wait() != nil {
			left = append(left, part...)
		}
	}
	return left
}

func message(queue string, reports []*envelope.Report, packing bundle.Packing) broker.Message {
	msg := broker.Message{Key: queue, Publishing: bundle.Publishing(bundle.Pack("", reports, packing))}
	msg.Timestamp = time.Now()
	return msg
}

func (o *Overflow) countFill(change int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.filling, o.lastFill = o.filling+change, time.Now()
}

func (o *Overflow) found(q *queue) {
	q.exists.Store(true)
	q.mayHold.Store(true)
	select {
	case o.filled <- struct{}{}:
	default:
	}
}

// Filled wakes the goroutine that drains the overflow.
func (o *Overflow) Filled() <-chan struct{} { return o.filled }

// Discover finds the queues that were made before this server was active, or by another one.
func (o *Overflow) Discover(c broker.Client) error {
	for _, q := range o.queues {
		state, err := c.Inspect(q.name)
		switch {
		case errors.Is(err, broker.ErrNoQueue):
		case err != nil:
			return err
		default:
			o.budget.atLeast(q.name, state.Messages)
			o.found(q)
		}
	}
	return nil
}

// Recheck makes Take look again at the queues that it found empty. A bundle returns to its queue unannounced when
// the connection that had taken it fails.
func (o *Overflow) Recheck() {
	for _, q := range o.queues {
		if q.exists.Load() {
			q.mayHold.Store(true)
		}
	}
}

// Remove deletes the queues, since even an idle one costs the broker CPU. The caller has found them all empty ever
// since a time. Remove reports false if any was filled after that.
func (o *Overflow) Remove(c broker.Client, emptySince time.Time) (bool, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.filling > 0 || o.lastFill.After(emptySince) {
		return false, nil
	}
	for _, q := range o.queues {
		if !q.exists.Load() {
			continue
		}
		state, err := c.Inspect(q.name) // A quorum queue has no delete-if-empty.
		if state.Messages > 0 {         // from another server, while two were active
			o.found(q)
			return false, nil
		}
		if err == nil {
			err = c.Delete(q.name)
		}
		if err != nil && !errors.Is(err, broker.ErrNoQueue) {
			return false, err
		}
		q.exists.Store(false)
	}
	return true, nil
}
