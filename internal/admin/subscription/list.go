package subscription

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/centre/downlink"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/large"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/replay"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// A Status is a subscription and how it fares.
type Status struct {
	topology.Subscription
	// Waiting counts the messages in its queue that no consumer has taken.
	Waiting      int  `json:"waiting"`
	Consumers    int  `json:"consumers"`
	QueueMissing bool `json:"queue_missing,omitempty"`
	// QueueDown is set while the queue's node or majority is away, and what it holds is not known.
	QueueDown bool `json:"queue_down,omitempty"`
	// BehindSince is set while its reports wait in its overflow.
	BehindSince time.Time `json:"behind_since,omitzero"`
	// Skipped is set until the reports that its overflow had no room for are replayed or given up.
	Skipped *overflow.Skipped `json:"skipped,omitempty"`
	// Wishes are the filters that a province has sent up.
	Wishes      []string `json:"wishes,omitempty"`
	LargeWishes []string `json:"large_wishes,omitempty"`
	// PassedOver counts the large files that its filter matched, if it does not take them.
	PassedOver *large.Count `json:"passed_over,omitempty"`
	// National, for a remote subscription, is there once the national centre has taken it up.
	National *downlink.Answer `json:"national,omitempty"`
	// Recent is filled in by [Survey.Annotate].
	Recent *Tally `json:"recent,omitempty"`
}

// List returns the subscriptions by name.
func (o Office) List(ctx context.Context) ([]Status, error) {
	list, err := o.recorded()
	if err != nil {
		return nil, err
	}
	conn, err := o.Endpoint.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	for i, s := range list {
		if s.Queue == "" {
			continue
		}
		q, err := conn.Inspect(s.Queue) // The management API's counts lag by seconds.
		if err != nil && !broker.IsNotFound(err) {
			return nil, err
		}
		missing := errors.Is(err, broker.ErrNoQueue)
		list[i].Waiting, list[i].Consumers = q.Messages, q.Consumers
		list[i].QueueMissing, list[i].QueueDown = missing, err != nil && !missing
	}
	return list, nil
}

// CountPassedOver fills in each subscription's PassedOver.
func (o Office) CountPassedOver(ctx context.Context, list []Status) error {
	files, err := large.LastState(ctx, journal.Journal{Endpoint: o.Endpoint, Stream: o.Names.FileStates})
	if errors.Is(err, broker.ErrNoQueue) { // No large file can pass before "init" has made it.
		return nil
	}
	if err != nil {
		return fmt.Errorf("count the large files: %w", err)
	}
	for i, s := range list {
		if !s.Large {
			list[i].PassedOver = files.PassedOver[s.Name]
		}
	}
	return nil
}

// recorded returns what the records alone say.
func (o Office) recorded() ([]Status, error) {
	records, err := o.Store.List()
	if err != nil {
		return nil, err
	}
	subscriptions, subscriptionsErr := record.Decode[topology.Subscription](records, topology.SubscriptionKind)
	wishes, wishesErr := record.Decode[[]string](records, downlink.WishesKind)
	largeWishes, largeErr := record.Decode[[]string](records, downlink.LargeWishesKind)
	behind, behindErr := record.Decode[time.Time](records, overflow.BehindKind)
	started, startedErr := record.Decode[time.Time](records, replay.StartedKind)
	skipped, skippedErr := record.Decode[*overflow.Skipped](records, overflow.SkippedKind)
	answer, answerErr := downlink.LastAnswer(records)
	list := []Status{}
	for _, name := range slices.Sorted(maps.Keys(subscriptions)) {
		s := Status{Subscription: subscriptions[name], BehindSince: behind[name], Wishes: wishes[name]}
		s.Skipped, s.LargeWishes = skipped[name], largeWishes[name]
		if !s.From.Equal(started[name]) && !s.From.IsZero() {
			s.BehindSince = s.From
		}
		if s.Remote && answer.Covers(s.Subscription) {
			s.National = &answer
		}
		list = append(list, s)
	}
	return list, errors.Join(subscriptionsErr, wishesErr, largeErr, behindErr, startedErr, skippedErr, answerErr)
}

// nationalWait allows for a slow link. A province can subscribe while its link is down, so the wait must end.
const nationalWait = 10 * time.Second

func (o Office) awaitNational(ctx context.Context, outcome *Outcome) error {
	for end := time.Now().Add(nationalWait); time.Now().Before(end) && broker.Sleep(ctx, 50*time.Millisecond); {
		records, err := o.Store.List()
		if err != nil {
			return err
		}
		answer, err := downlink.LastAnswer(records)
		if err != nil {
			return err
		}
		if answer.Covers(outcome.Subscription) {
			if answer.Allowed != "" {
				outcome.note("of other provinces' reports, the national centre allows only: %s", answer.Allowed)
			}
			return nil
		}
	}
	outcome.note("the national centre has not answered, so for now only this province's reports flow; " +
		"it must have run metctl subscribe --province for this centre, and the relay keeps asking")
	return nil
}
