// Package uplink carries a topic's reports from a province to the national centre.
//
//   - sort.go empties the uplink's queue into a list for each lane. What the link does not take in time
//     it moves to the overflow: the parking queues.
//   - link.go holds a connection for each lane, each paced so that it delays no higher one.
//   - lane.go sends a lane's reports, from its overflow or its list, and lets go of them once they are confirmed.
//   - note.go writes to the journal and to quarantine, and holds up no lane.
package uplink

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/store"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/topology"
)

const (
	// prefetch lets all of a province's stations report at once, with none parked.
	prefetch  = 5000
	heldBytes = 24 << 20
	// stopWait bounds how long a clean stop waits for the confirms of what is on the link.
	stopWait = 10 * time.Second
)

// The lanes, the highest first.
const (
	urgent = iota
	live
	backlog
	lanes
)

// An Uplink serves one topic.
type Uplink struct {
	Settings Settings
	Centre   string
	Names    topology.Names
	// Local is the province's own broker. Backup is nil if the national one has no second address.
	Local, National, Backup broker.Dialer
	Queues                  intake.Opener
	Accounts                func() (*topology.Accounts, error)
	// Paused says since when the uplink is paused, or gives the zero time. Its channel is closed when that may change.
	Paused  func() (time.Time, <-chan struct{})
	Catalog *catalog.Catalog
	Budget  *overflow.Budget
	// Parking is from [NewParking].
	Parking *overflow.Overflow
	Alarms  *alarm.Set
	Log     zerolog.Logger
}

// NewParking returns the overflow of the backlog's lane. Its last rank is for the pieces of large files, which
// dispatch puts there. They never pass the uplink's queue, which a Shovel may read.
func NewParking(budget *overflow.Budget, names topology.Names) *overflow.Overflow {
	return overflow.NewWithPieces(budget, bundle.ForStorage, names.Parked[1:]...)
}

// A province is the uplink's side in the province's broker. The link comes and goes while it lasts.
type province struct {
	uplink  *Uplink
	session *broker.Session
	source  intake.Source
	store   store.Store
	parked  [lanes]*overflow.Overflow

	// The sorter offers each lane its next load, and takes back what a link failed to carry.
	offers   [lanes]chan []taken
	returned chan []taken
	notes    chan note
	// keepsUp is set while the link confirms the backlog within quickTrip.
	keepsUp atomic.Bool
}

// Run carries reports until ctx ends, and then settles what is on the link. It
// must hold the topic's lease. It fails only for what no retry can mend.
func (u *Uplink) Run(ctx context.Context) error {
	defer u.Alarms.Clear(alarmKind, u.Names.Topic)
	return broker.Sessions(ctx, u.Log, stopWait+time.Second, u.serve)
}

func (u *Uplink) serve(session *broker.Session) error {
	client, err := session.Connect(u.Local, prefetch)
	if err != nil {
		return err
	}
	from := broker.Subscription{Queue: u.Names.Uplink, Prefetch: prefetch, MaxBytes: heldBytes}
	source, waiting, err := u.Queues.Open(session, from)
	if err != nil {
		return err
	}
	p := &province{
		uplink: u, session: session, source: source,
		store: store.Store{Client: client, Names: u.Names, Alarms: u.Alarms, Log: u.Log},
		parked: [lanes]*overflow.Overflow{
			urgent:  overflow.New(u.Budget, bundle.ForStorage, u.Names.Parked[0]),
			live:    overflow.New(u.Budget, bundle.ForStorage),
			backlog: u.Parking,
		},
		offers:   [lanes]chan []taken{make(chan []taken), make(chan []taken), make(chan []taken)},
		returned: make(chan []taken), notes: make(chan note, mostNotes+prefetch),
	}
	u.Log.Info().Msgf("taking reports from %s", u.Names.Uplink)

	arrivals, toPark, parked := make(chan []taken), make(chan []taken), make(chan struct{}, 1)
	session.Go(p.writeNotes)
	defer close(p.notes)
	return session.Together(
		func() error { return p.take(waiting, arrivals) },
		func() error { return p.sort(arrivals, toPark, parked) },
		func() error { return p.park(toPark, parked) },
		p.keepLink,
	)
}
