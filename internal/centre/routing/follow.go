package routing

import (
	"cmp"
	"sync"

	"github.com/metrelay/metrelay/internal/centre/downlink"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/stationlist"
	"github.com/metrelay/metrelay/topology"
)

// A Follower keeps a topic's routes up with its records and the station list.
type Follower struct {
	stations      *stationlist.Source
	subs          func() (*map[string]topology.Subscription, error)
	wishes, large func() (*map[string][]string, error)

	mu        sync.Mutex
	routes    *Routes
	builtFrom inputs
}

type inputs struct {
	subs          *map[string]topology.Subscription
	wishes, large *map[string][]string
	stations      *stationlist.List
}

// Follow returns the follower of a view.
func Follow(view *record.View, stations *stationlist.Source) *Follower {
	return &Follower{
		stations: stations,
		subs:     record.ByName[topology.Subscription](view, topology.SubscriptionKind),
		wishes:   record.ByName[[]string](view, downlink.WishesKind),
		large:    record.ByName[[]string](view, downlink.LargeWishesKind),
	}
}

// Routes fails while the records are not known. It returns the same value until they change.
func (f *Follower) Routes() (*Routes, error) {
	subs, subsErr := f.subs()
	wishes, wishesErr := f.wishes()
	large, largeErr := f.large()
	if err := cmp.Or(subsErr, wishesErr, largeErr); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if now := (inputs{subs: subs, wishes: wishes, large: large, stations: f.stations.List()}); now != f.builtFrom {
		f.routes, f.builtFrom = NewRoutes(*subs, *wishes, *large, now.stations), now
	}
	return f.routes, nil
}
