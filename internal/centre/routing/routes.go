// Package routing says which of a topic's subscribers get a report, as it passes or from the journal.
package routing

import (
	"errors"
	"maps"
	"slices"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/downlink"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/match"
	"github.com/metrelay/metrelay/internal/report/stationlist"
	"github.com/metrelay/metrelay/topology"
)

// Routes are a topic's subscriptions, ready for matching. They never change.
type Routes struct {
	List    []*Route // in the matcher's order
	matcher *match.Matcher
}

// A Route is one subscription.
type Route struct {
	topology.Subscription
	// Broken says why its filter cannot be used, if it cannot. All reports are then held for it.
	Broken error

	filter   *match.Filter
	stations *stationlist.List
	wishes   downlink.Wishes
}

// NewRoutes takes the records of subscriptions and of provinces' wishes. stations may be nil.
func NewRoutes(
	subs map[string]topology.Subscription, wishes, largeWishes map[string][]string,
	stations *stationlist.List,
) *Routes {
	routes, wished := &Routes{}, downlink.NewWishes(wishes, largeWishes, stations.Attribute)
	var filters []*match.Filter
	for _, name := range slices.Sorted(maps.Keys(subs)) {
		route := &Route{Subscription: subs[name], stations: stations, wishes: wished}
		route.filter, route.Broken = match.Parse(route.Filter)
		if route.Broken == nil {
			route.Broken = route.filter.CheckColumns(stations.Columns())
		}
		if route.Broken != nil {
			route.filter, _ = match.Parse("") // The empty filter matches all.
		}
		routes.List, filters = append(routes.List, route), append(filters, route.filter)
	}
	routes.matcher = match.New(stations.Attribute, filters...)
	return routes
}

// Match returns the places in List of the routes that want a report. It uses the memory of reuse.
func (all *Routes) Match(report *envelope.Report, reuse []int) []int {
	whole := report.Whole()
	return slices.DeleteFunc(all.matcher.Match(whole, reuse), func(i int) bool { return !all.List[i].wished(whole) })
}

// Wants reports whether the subscriber gets a report. For a piece, its filter sees the file.
func (r *Route) Wants(report *envelope.Report) bool {
	whole := report.Whole()
	return r.filter.Matches(whole, r.stations.Attribute) && r.wished(whole)
}

// For returns the subscription as a report reaches it.
func (r *Route) For(report *envelope.Report) topology.Subscription {
	if report.IsPiece() {
		return r.ForPieces()
	}
	return r.Subscription
}

// PassesOver reports whether the subscriber would get a large file, had it asked for large ones.
func (r *Route) PassesOver(file *envelope.Report) bool {
	return !r.Large && !r.Province && r.filter.Matches(file, r.stations.Attribute)
}

func (r *Route) wished(report *envelope.Report) bool {
	if r.Province {
		return r.wishes.Want(r.Name, report)
	}
	return r.Large || !report.IsLarge()
}

// Trouble says why a subscriber takes nothing. refusal is nil if it was offered nothing.
func (r *Route) Trouble(refusal error) string {
	switch {
	case refusal == nil && r.Broken != nil:
		return "its filter cannot be used"
	case refusal == nil:
		return "its queue has not answered"
	case r.Exchange == "" && errors.Is(refusal, broker.ErrUnroutable):
		return "its queue " + r.Queue + " is missing"
	case r.Exchange == "" && errors.Is(refusal, broker.ErrRefused):
		return "its queue " + r.Queue + " is full"
	}
	return refusal.Error()
}
