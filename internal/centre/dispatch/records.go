package dispatch

import (
	"cmp"
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/centre/downlink"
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
	// NoteBehind records since when a subscriber's overflow holds reports, or with the zero time that it holds none.
	NoteBehind(subscription string, since time.Time) error
	// NoteSkipped returns nil once a durable record covers the period of some skipped reports.
	NoteSkipped(subscription string, more Skipped) error
}

// The kinds of record that dispatch writes, each under a subscription's name.
const (
	// OverflowKind holds the time since which the subscriber is behind.
	OverflowKind = "overflow"
	// SkippedKind holds a Skipped.
	SkippedKind = "skipped"
)

// Skipped is the reports that a subscriber has missed because its overflow had no room. They arrived from From to To.
type Skipped struct {
	Count int       `json:"count"`
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
}

// skipAhead is how far a record of skipped reports reaches into the future, so that few skips need a write. Its count
// lags by as much at most.
const skipAhead = 5 * time.Second

// ViewRecords are the [Records] of a server's view.
type ViewRecords struct {
	view     *record.View
	stations *stationlist.Source
	accounts func() (*topology.Accounts, error)
	subs     func() (*map[string]topology.Subscription, error)
	wishes   func() (*map[string][]string, error)
	behind   func() (*map[string]time.Time, error)
	skipped  func() (*map[string]Skipped, error)

	mu        sync.Mutex
	routes    *Routes
	builtFrom routeInputs

	skipping  sync.Mutex
	uncounted map[string]int
}

type routeInputs struct {
	subs     *map[string]topology.Subscription
	wishes   *map[string][]string
	stations *stationlist.List
}

// NewViewRecords returns the records of a view.
func NewViewRecords(view *record.View, stations *stationlist.Source) *ViewRecords {
	return &ViewRecords{
		view: view, stations: stations, uncounted: map[string]int{},
		accounts: record.Derive(view, topology.AccountKind, topology.NewAccounts),
		subs:     byName[topology.Subscription](view, topology.SubscriptionKind),
		wishes:   byName[[]string](view, downlink.WishesKind),
		behind:   byName[time.Time](view, OverflowKind),
		skipped:  byName[Skipped](view, SkippedKind),
	}
}

// byName gives the same pointer until a record of the kind changes.
func byName[T any](view *record.View, kind string) func() (*map[string]T, error) {
	return record.Derive(view, kind, func(values map[string]T) *map[string]T { return &values })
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

// NoteBehind implements [Records]. An earlier server's time stands.
func (v *ViewRecords) NoteBehind(subscription string, since time.Time) error {
	behind, err := v.behind()
	if err != nil {
		return err
	}
	switch _, noted := (*behind)[subscription]; {
	case noted && since.IsZero():
		return v.view.Delete(OverflowKind, subscription)
	case !noted && !since.IsZero():
		return record.Save(v.view, OverflowKind, subscription, since.UTC())
	}
	return nil
}

// NoteSkipped implements [Records].
func (v *ViewRecords) NoteSkipped(subscription string, more Skipped) error {
	v.skipping.Lock()
	defer v.skipping.Unlock()
	stored, err := v.skipped()
	if err != nil {
		return err
	}
	s, noted := (*stored)[subscription]
	if noted && !more.From.Before(s.From) && more.To.Before(s.To) {
		if v.uncounted[subscription] == 0 {
			time.AfterFunc(skipAhead, func() { _ = v.count(subscription) }) // A failure leaves it for the next write.
		}
		v.uncounted[subscription] += more.Count
		return nil
	}
	if !noted || more.From.Before(s.From) {
		s.From = more.From.UTC().Truncate(time.Second)
	}
	s.To = time.Now().UTC().Add(skipAhead).Truncate(time.Second)
	s.Count += more.Count
	return v.saveSkipped(subscription, s)
}

// count adds the last skips to their record, unless an operator has ended it.
func (v *ViewRecords) count(subscription string) error {
	v.skipping.Lock()
	defer v.skipping.Unlock()
	stored, err := v.skipped()
	if err != nil {
		return err
	}
	s, noted := (*stored)[subscription]
	if !noted || v.uncounted[subscription] == 0 {
		delete(v.uncounted, subscription)
		return nil
	}
	return v.saveSkipped(subscription, s)
}

func (v *ViewRecords) saveSkipped(subscription string, s Skipped) error {
	s.Count += v.uncounted[subscription]
	err := record.Save(v.view, SkippedKind, subscription, s)
	if err == nil {
		delete(v.uncounted, subscription)
	}
	return err
}
