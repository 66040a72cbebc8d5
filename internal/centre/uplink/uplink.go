// Package uplink carries a topic's reports from a province to the national centre.
//
//   - take.go empties the uplink's queue into three lines in memory, one for each lane.
//   - park.go moves the backlog, and whatever the link does not take in time, to the parking queues.
//   - link.go holds a connection for each lane, each paced so that it delays no higher one.
//   - lane.go sends a lane's reports, from its line or from parking (unpark.go), and lets go of them once confirmed.
package uplink

import (
	"context"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/topology"
)

const (
	// prefetch lets all of a province's stations report at once, with none parked.
	prefetch  = 5000
	heldBytes = 24 << 20
	// gather holds a steady flow to 100 bundles a second. Each costs both brokers as much as several reports.
	gather = 10 * time.Millisecond
	// stopWait bounds how long a clean stop waits for the confirms of what is on the link.
	stopWait = 10 * time.Second
)

// An Uplink serves one topic.
type Uplink struct {
	Settings Settings
	Centre   string
	Names    topology.Names
	// Endpoint is the province's own broker.
	Endpoint broker.Endpoint
	Queues   intake.Queues
	Records  *record.View
	Catalog  *catalog.Catalog
	Alarms   *alarm.Set
	Log      zerolog.Logger
}

// A session is an Uplink with its connections to the province's broker. The link comes and goes within it.
type session struct {
	*Uplink
	*broker.Session
	journal    journal.Journal
	quarantine quarantine.Quarantine
	accounts   func() (*topology.Accounts, error)
	pauses     func() (map[string]Pause, error)

	consumer  intake.Source
	conn      *broker.Conn
	publisher *broker.Publisher
	unnoted   *semaphore.Weighted

	urgent, live, backlog *line
	parked                [4]*parking
	unparkable            signal
}

// Run carries reports until ctx ends, and then settles what is on the link. It
// must hold the topic's lease. It fails only for what no retry can mend.
func (u *Uplink) Run(ctx context.Context) error {
	base := session{
		Uplink:     u,
		journal:    journal.Journal{Endpoint: u.Endpoint, Stream: u.Names.Journal},
		quarantine: quarantine.Quarantine{Queue: u.Names.Quarantine, From: u.Names.Uplink},
		accounts:   record.Derive(u.Records, topology.AccountKind, topology.NewAccounts),
		pauses:     record.Derive(u.Records, PauseKind, func(p map[string]Pause) map[string]Pause { return p }),
	}
	defer u.Alarms.Clear(alarmKind, u.Names.Topic)
	return broker.Retry(ctx, u.Log, func(ctx context.Context) error {
		s := base
		s.Session = broker.NewSession(ctx, stopWait+time.Second)
		return s.Session.Run(s.start)
	})
}

func (s *session) start() (err error) {
	if s.conn, err = s.Dial(s.Endpoint); err != nil {
		return err
	}
	if s.publisher, err = s.conn.Publisher(prefetch); err != nil {
		return err
	}
	var waiting int
	s.consumer, waiting, err = s.Queues.Open(
		s.Session,
		broker.Subscription{Queue: s.Names.Uplink, Prefetch: prefetch, MaxBytes: heldBytes, Gather: gather},
	)
	if err != nil {
		return err
	}
	s.urgent, s.live, s.backlog, s.unnoted = newLine(), newLine(), newLine(), semaphore.NewWeighted(maxUnnoted)
	s.unparkable = newSignal()
	for i, name := range s.Names.Parked {
		s.parked[i] = newParking(name)
	}
	s.Log.Info().Msgf("taking reports from %s", s.Names.Uplink)

	s.Go(func() error { return s.take(s.Taking, waiting) })
	s.Go(func() error { return s.park(s.Taking) })
	s.Go(s.keepLink)
	return nil
}
