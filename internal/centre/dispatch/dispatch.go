// Package dispatch passes a topic's reports to its subscribers. Both servers run it.
//
// Each queue that it reads has pipelines of its own (pipeline.go), in which a report takes these steps:
//
//  1. admit.go: it is unpacked and checked, and dropped if it is a repeat (repeats.go).
//  2. copies.go: it is matched against the subscriptions, and a copy is published for each.
//  3. place.go: each copy is confirmed, or goes to that subscriber's overflow.
//  4. settle.go: the journal takes it, and then it is acked.
//
// drain.go gives a subscriber (subscriber.go) what waits in its overflow. pieces.go has what differs for the pieces of
// large files.
package dispatch

import (
	"context"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/store"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/topology"
)

const (
	// prefetch is the most messages that are taken from one queue and not yet acked.
	prefetch = 2000
	// heldBytes leaves room for a warning behind two files of the largest size.
	heldBytes = 2*envelope.MaxBody + 2<<20
	// backlogPrefetch keeps few of the backlog's copies ahead of live ones in the subscribers' queues.
	backlogPrefetch = 3
	// stopWait bounds how long a clean stop waits for what is under way.
	stopWait = 10 * time.Second
)

// A Dispatcher serves one topic. Set its fields, then call Run once.
type Dispatcher struct {
	Tier    topology.Tier
	Names   topology.Names
	Dial    broker.Dialer
	Queues  intake.Opener
	Records Records
	// Seen reports whether the journal holds a report of that identity. In doubt it says no.
	Seen    func(r *envelope.Report, identity [16]byte) bool
	Catalog *catalog.Catalog
	Budget  *overflow.Budget
	// Parking, if set, takes the pieces of large files for the uplink, at its last rank.
	Parking *overflow.Overflow
	// Start, if set, runs for each subscriber until that is removed or dispatch stops.
	Start  func(context.Context, *Subscriber)
	Alarms *alarm.Set
	Log    zerolog.Logger

	repeats     *repeats
	subscribers *subscribers
}

// Run dispatches until ctx ends, and then settles what is under way. It must
// hold the topic's lease. It fails only for what no retry can mend.
func (d *Dispatcher) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	d.repeats, d.subscribers = newRepeats(), newSubscribers(ctx, d)
	defer d.subscribers.close()
	group.Go(func() error { return d.subscribers.follow(ctx) })
	group.Go(func() error { return broker.Retry(ctx, d.Log, d.subscribers.discoverOverflows) })

	for _, from := range []broker.Subscription{
		{Queue: d.Names.Intake, Prefetch: prefetch, MaxBytes: heldBytes},
		{Queue: d.Names.Backlog, Prefetch: backlogPrefetch},
		{Queue: d.Names.Pieces, Prefetch: piecePrefetch},
		{Queue: d.Names.Remote, Prefetch: prefetch, MaxBytes: heldBytes},
	} {
		if from.Queue == "" {
			continue
		}
		group.Go(func() error {
			return broker.Sessions(ctx, d.Log, stopWait, func(s *broker.Session) error { return d.serve(s, from) })
		})
	}
	return group.Wait()
}

func (d *Dispatcher) store(c broker.Client) store.Store {
	return store.Store{Client: c, Names: d.Names, Alarms: d.Alarms, Log: d.Log}
}

// subject names a subscription in an alarm.
func (d *Dispatcher) subject(subscription string) string { return d.Names.Topic + "/" + subscription }
