// Package downlink brings a province the reports of other provinces, through the national centre.
//
// The province sends up its wishes (ask.go), and the national centre stores and answers them (desk.go). National
// dispatch puts what a province both wishes and may have into that province's queue, in bundles. The province
// fetches them (fetch.go) into a queue that only its own dispatch reads, so that none goes back up.
package downlink

import (
	"maps"
	"slices"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/match"
	"github.com/metrelay/metrelay/topology"
)

const (
	// WishesKind is the kind of national record that holds a province's filters, under its centre.
	WishesKind = "wishes"
	// LargeWishesKind is likewise for its filters that ask for large files.
	LargeWishesKind = "large-wishes"
	// answerKind is the kind of provincial record that holds the last Answer.
	answerKind = "answer"
	// keyPrefix starts the routing key of a request; the province's centre follows.
	keyPrefix = "W."
	// messageType tells an answer from the bundles around it.
	messageType = "wishes"
	format      = 1
)

// A request replaces all of a province's wishes.
type request struct {
	Format  int      `json:"format"`
	Filters []string `json:"filters"`
	Large   []string `json:"large,omitempty"`
}

// An Answer says which of a province's wishes are in force.
type Answer struct {
	Filters []string `json:"filters"`
	Large   []string `json:"large,omitempty"`
	// Allowed is the filter to which the national centre holds the province; empty allows all.
	Allowed string `json:"allowed"`
}

// LastAnswer finds the answer among a province's records. It has no filters if none has come.
func LastAnswer(records []record.Record) (Answer, error) {
	answers, err := record.Decode[Answer](records, answerKind)
	return answers[envelope.National], err
}

// Covers reports whether the wishes in force take in all that a subscription asks for.
func (a Answer) Covers(s topology.Subscription) bool {
	inForce := a.Filters
	if s.Large {
		inForce = a.Large
	}
	wanted, err := match.Parse(s.Filter)
	return err == nil && slices.ContainsFunc(parse(inForce), func(f *match.Filter) bool {
		return f.String() == wanted.String() || f.Covers(wanted)
	})
}

// parse leaves out what is no filter. Dispatch raises the alarm for a subscription's, and the answer lacks a wish's.
func parse(sources []string) []*match.Filter {
	var filters []*match.Filter
	for _, source := range sources {
		if f, err := match.Parse(source); err == nil {
			filters = append(filters, f)
		}
	}
	return filters
}

func spell(filters []*match.Filter) []string {
	sources := make([]string, len(filters))
	for i, f := range filters {
		sources[i] = f.String()
	}
	return sources
}

// wishesOf returns the filters of a province's remote subscriptions that no other of them covers.
func wishesOf(subscriptions map[string]topology.Subscription) request {
	uncovered := func(onlyLarge bool) []string {
		sources := map[string]bool{}
		for _, s := range subscriptions {
			if s.Remote && (s.Large || !onlyLarge) {
				sources[s.Filter] = true
			}
		}
		return spell(match.Uncovered(parse(slices.Sorted(maps.Keys(sources)))))
	}
	return request{Format: format, Filters: uncovered(false), Large: uncovered(true)}
}

// Wishes are what each province has asked for.
type Wishes struct{ reports, large map[string]*match.Matcher }

// NewWishes indexes the records of [WishesKind] and of [LargeWishesKind].
func NewWishes(reports, large map[string][]string, stations match.Lookup) Wishes {
	index := func(filters map[string][]string) map[string]*match.Matcher {
		byCentre := map[string]*match.Matcher{}
		for centre, sources := range filters {
			byCentre[centre] = match.New(stations, parse(sources)...)
		}
		return byCentre
	}
	return Wishes{reports: index(reports), large: index(large)}
}

// Want reports whether a province has asked for a report or a large file. It has its own already.
func (w Wishes) Want(centre string, r *envelope.Report) bool {
	wished := w.reports[centre]
	if r.IsLarge() {
		wished = w.large[centre]
	}
	var buf [8]int
	return r.Centre != centre && wished != nil && len(wished.Match(r, buf[:])) > 0
}
