package dispatch

import (
	"cmp"
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/centre/downlink"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/stationlist"
	"github.com/metrelay/metrelay/topology"
)

// Records are what dispatch reads and writes of a topic's records.
type Records interface {
	// Accounts and Routes fail while the records are not known. Routes returns the same value until they change.
	Accounts() (*topology.Accounts, error)
	Routes() (*Routes, error)
	// Changed is closed at the next change.
	Changed() <-chan struct{}
	// NoteBehind and NoteSkipped are those of [overflow.Notes].
	NoteBehind(subscription string, since time.Time) error
	NoteSkipped(subscription string, more overflow.Skipped) error
}

// ViewRecords are the [Records] of a server's view.
type ViewRecords struct {
	*overflow.Notes
	view     *record.View
	stations *stationlist.Source
	accounts func() (*topology.Accounts, error)
	subs     func() (*map[string]topology.Subscription, error)
	wishes   func() (*map[string][]string, error)

	mu        sync.Mutex
	routes    *Routes
	builtFrom routeInputs
}

type routeInputs struct {
	subs     *map[string]topology.Subscription
	wishes   *map[string][]string
	stations *stationlist.List
}

// NewViewRecords returns the records of a view.
func NewViewRecords(view *record.View, stations *stationlist.Source) *ViewRecords {
	return &ViewRecords{
		view: view, stations: stations, Notes: overflow.NewNotes(view),
		accounts: record.Derive(view, topology.AccountKind, topology.NewAccounts),
		subs:     record.ByName[topology.Subscription](view, topology.SubscriptionKind),
		wishes:   record.ByName[[]string](view, downlink.WishesKind),
	}
}

// Accounts implements [Records].
func (v *ViewRecords) Accounts() (*topology.Accounts, error) { return v.accounts() }

// Changed implements [Records].
func (v *ViewRecords) Changed() <-chan struct{} { return v.view.Changed() }

// Routes implements [Records].
func (v *ViewRecords) Routes() (*Routes, error) {
	subs, subsErr := v.subs()
	wishes, wishesErr := v.wishes()
	if err := cmp.Or(subsErr, wishesErr); err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if now := (routeInputs{subs, wishes, v.stations.List()}); now != v.builtFrom {
		v.routes, v.builtFrom = NewRoutes(*subs, *wishes, now.stations), now
	}
	return v.routes, nil
}
