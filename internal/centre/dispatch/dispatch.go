// Package dispatch passes a topic's reports to its subscribers. Both servers run it.
//
// A report takes these steps, in batches, with several batches under way:
//
//  1. admit.go: unpack, validate, drop repeats. After an outage, aside.go makes old reports give way.
//  2. route.go: match the subscriptions and publish a copy for each.
//  3. settle.go: await the confirms, append the batch to the journal, await that confirm, ack.
//
// A copy that a subscriber's queue refuses is noted in the journal as owed
// (debts.go), and delivered from there later (catchup.go, pay.go). A subscription
// that starts from a past time is served in the same way (past.go).
package dispatch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/downlink"
	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/match"
	"github.com/metrelay/metrelay/topology"
)

const (
	// prefetch is the most messages that are taken and not yet acked.
	prefetch = 2000
	// liveWindow is the most copies that are published and not yet confirmed. On a slow broker more
	// would only wait there, ahead of newer ones, and be repeated after a failure.
	liveWindow = 1000
	// wideWindow is for the backlog, which its prefetch bounds: a source that waits for room holds up the others.
	wideWindow = 4000
	// workingSize bounds the unpacked reports under way, and so what a crash can repeat.
	workingSize = 2 << 20
	// stopWait bounds how long a clean stop waits for what is under way.
	stopWait = 10 * time.Second
)

// A Ledger remembers what the journal holds.
type Ledger interface {
	// Seen reports whether the journal holds the same report. In doubt it says no.
	Seen(*envelope.Report) bool
	// Wait returns once the journal is indexed up to a position, or ctx ends.
	Wait(context.Context, journal.Position) error
	// Warm reports whether it has been level with the journal since it was opened.
	Warm() bool
}

// A Dispatcher serves one topic.
type Dispatcher struct {
	Tier     topology.Tier
	Names    topology.Names
	Endpoint broker.Endpoint
	Queues   intake.Queues
	Records  *record.View
	Ledger   Ledger
	Catalog  *catalog.Catalog
	// Stations gives filters the attributes of the station list; it may be nil.
	Stations match.Lookup
	Alarms   *alarm.Set
	Log      zerolog.Logger
}

// A session is a Dispatcher with its connections.
type session struct {
	*Dispatcher
	*broker.Session
	journal     journal.Journal
	accounts    func() (*topology.Accounts, error)
	subscribers func() (*subscribers, error)
	wishes      func() (downlink.Wishes, error)
	// ahead outlives the session. It is set from a start that did not wait for the journal until the journal confirms an entry.
	ahead *atomic.Bool

	sources []*source
	started *started
	// own is for all but copies, and has its own connection: its confirms need not wait behind a window of copies.
	own     *broker.Publisher
	recent  *recent
	debts   *debts
	working *semaphore.Weighted
}

// Run dispatches until ctx ends, and then settles what is under way. It must
// hold the topic's lease. It fails only for what no retry can mend.
func (d *Dispatcher) Run(ctx context.Context) error {
	base := session{
		Dispatcher:  d,
		ahead:       new(atomic.Bool),
		journal:     journal.Journal{Endpoint: d.Endpoint, Stream: d.Names.Journal},
		accounts:    record.Derive(d.Records, topology.AccountKind, topology.NewAccounts),
		subscribers: record.Derive(d.Records, topology.SubscriptionKind, d.newSubscribers),
		wishes: record.Derive(d.Records, downlink.WishesKind, func(filters map[string][]string) downlink.Wishes {
			return downlink.NewWishes(filters, d.Stations)
		}),
	}
	return broker.Retry(ctx, d.Log, func(ctx context.Context) error {
		s := base
		s.Session = broker.NewSession(ctx, stopWait)
		return s.Session.Run(s.start)
	})
}

func (s *session) start() error {
	if err := s.openSources(); err != nil {
		return err
	}
	conn, err := s.Dial(s.Endpoint)
	if err != nil {
		return err
	}
	if s.own, err = conn.Publisher(wideWindow); err != nil {
		return err
	}
	s.recent, s.working = newRecent(), semaphore.NewWeighted(workingSize)
	if err := s.resume(); err != nil {
		return err
	}
	s.Log.Info().Msgf("dispatching from %s", s.Names.Intake)

	// Batches grow while copies are slow to be confirmed. While the journal is, they go on until workingSize is used up.
	published, journalled := make(chan *batch, 16), make(chan *batch, prefetch)
	s.Go(func() error { return s.admitAndRoute(published) })
	s.Go(func() error { return s.writeJournal(published, journalled) })
	s.Go(func() error { return s.acknowledge(journalled) })
	s.Go(s.startFromThePast)
	return nil
}
