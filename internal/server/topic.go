package server

import (
	"cmp"
	"context"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/admin/subscription"
	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/large"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/replay"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/centre/uplink"
	"github.com/metrelay/metrelay/internal/monitor"
	"github.com/metrelay/metrelay/internal/monitor/health"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// A topic is one family of queues, as this server serves it or stands by for it.
type topic struct {
	*server
	topology.Topic
	names    topology.Names
	log      zerolog.Logger
	queues   intake.Queues
	records  *record.View
	ledger   *ledger.Ledger
	board    *subscription.Board
	replayer *replay.Replayer
	files    *large.Tracker
	outages  *monitor.Outages
	// parking is the uplink's, and piecesUp the same if the uplink carries pieces.
	parking, piecesUp *overflow.Overflow
	// active is set while this server holds the topic's lease.
	active atomic.Bool
}

func (s *server) openTopic(from topology.Topic) (t *topic, err error) {
	t = &topic{server: s, Topic: from, names: from.Names(s.Tier), log: s.log.With().Str("topic", from.Name).Logger()}
	t.queues = intake.Queues{Endpoint: s.endpoint, API: s.api, Names: t.names, Alarms: s.alarms}
	t.records = record.NewView(record.Store{
		API: s.api, Endpoint: s.endpoint, Exchange: t.names.State, Control: t.names.Control,
	})
	t.records.File = filepath.Join(s.State, "records", t.Name+".json")
	t.records.Alarms, t.records.Log = s.alarms, t.part("records")
	t.ledger, err = ledger.Open(ledger.Options{
		Dir:       filepath.Join(s.State, "ledger", t.Name),
		Journal:   journal.Journal{Endpoint: s.endpoint, Stream: t.names.Journal},
		Catalog:   s.catalog,
		National:  s.Tier == topology.National,
		Retention: time.Duration(s.Retention),
		Alarms:    s.alarms,
		Log:       t.part("ledger"),
	})
	if err != nil {
		return nil, err
	}
	t.outages = monitor.NewOutages(t.ledger.State().Head.Time)
	t.replayer = &replay.Replayer{
		Names: t.names, Journal: journal.Journal{Endpoint: s.endpoint, Stream: t.names.Journal}, Records: t.records,
		Catalog: s.catalog, Stations: s.stations, Alarms: s.alarms, Log: t.part("replay"),
	}
	if s.Tier == topology.Province {
		t.replayer.Centre = s.Centre
	}
	t.parking = uplink.NewParking(s.budget, t.names)
	if t.names.Uplink != "" && s.Uplink.Mode == uplink.Bundles {
		t.piecesUp, t.replayer.Parking = t.parking, t.parking
	}
	t.files = &large.Tracker{
		Names: t.names, Endpoint: s.endpoint, Uplinked: t.piecesUp != nil,
		Routes: routing.Follow(t.records, s.stations).Routes, Seen: t.ledger.Seen, Subscribers: t.replayer,
		Alarms: s.alarms, Log: t.part("files"),
	}
	return t, nil
}

func (t *topic) part(name string) zerolog.Logger { return t.log.With().Str("part", name).Logger() }

func (t *topic) close() {
	if err := t.ledger.Close(); err != nil {
		t.log.Warn().Err(err).Msg("the ledger was not saved; the next start reads the journal again")
	}
}

// start runs what a standby runs too, and waits for the lease.
func (t *topic) start(ctx context.Context, group *errgroup.Group) {
	group.Go(func() error { return t.ledger.Run(ctx) })
	group.Go(func() error { return broker.Retry(ctx, t.part("records"), t.records.Follow) })
	group.Go(func() error {
		queues := t.queues
		queues.API = t.api.WithTimeout(time.Second) // An API that hangs must not hold up the start.
		if err := broker.Retry(ctx, t.part("lease"), t.checked(queues.Vet)); err != nil {
			return err
		}
		return broker.Retry(ctx, t.part("lease"), t.checked(t.standBy))
	})
}

// checked counts a session's failure as an outage.
func (t *topic) checked(session func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := session(ctx)
		if err != nil {
			t.outages.Checked(err)
		}
		return err
	}
}

func (t *topic) standBy(ctx context.Context) error {
	if err := t.records.Ready(ctx); err != nil {
		return err
	}
	return t.endpoint.Lead(ctx, t.names.Lease, broker.Candidate{
		Waiting: func() { t.log.Info().Msg("standing by") },
		// Reports wait while the records are out of date.
		Checked: func(err error) { t.outages.Checked(cmp.Or(err, t.records.Staleness())) },
		Work:    t.lead,
	})
}

// lead runs what only one server may run. Each part fails and recovers alone.
func (t *topic) lead(ctx context.Context) error {
	t.log.Info().Msg("active")
	t.active.Store(true)
	defer t.active.Store(false)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.runDispatch(ctx) })
	group.Go(func() error { return t.runUplink(ctx) })
	group.Go(func() error { return t.files.Run(ctx) })
	group.Go(func() error { return t.runDownlink(ctx) })
	group.Go(func() error { return t.keepReserve(ctx) })
	group.Go(func() error { return broker.Retry(ctx, t.part("stations"), t.board.PublishColumns) })
	// Not waited for: a call to the management API cannot be cut short, and must not delay a handover.
	watcher := health.Broker{
		API:    t.api.Client,
		Vhost:  t.api.VHost,
		Tier:   t.Tier,
		Topics: []topology.Topic{t.Topic},
	}
	go watcher.Watch(ctx, t.alarms)
	return group.Wait()
}
