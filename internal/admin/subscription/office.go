// Package subscription makes, lists and removes subscriptions, and shows subscribers what is being published.
// Dispatch serves them.
package subscription

import (
	"context"
	"fmt"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// An Office keeps the subscriptions of one topic on one broker.
type Office struct {
	Tier     topology.Tier
	Names    topology.Names
	Endpoint broker.Endpoint
	Store    record.Store
}

// Journal returns the topic's journal.
func (o Office) Journal() journal.Journal {
	return journal.Journal{Endpoint: o.Endpoint, Stream: o.Names.Journal}
}

// An Outcome says what a change came to.
type Outcome struct {
	topology.Subscription
	// Servers is how many running servers have taken up the change.
	Servers int      `json:"servers"`
	Notes   []string `json:"notes"`
}

func (o *Outcome) note(format string, args ...any) {
	o.Notes = append(o.Notes, fmt.Sprintf(format, args...))
}

// Draft returns the named subscription as it is stored, or a new one that takes everything, reliably and raw.
func (o Office) Draft(name string) (topology.Subscription, error) {
	stored, err := record.Load[topology.Subscription](o.Store, topology.SubscriptionKind)
	if s, exists := stored[name]; exists {
		return s, err
	}
	return topology.Subscription{Name: name, Form: "raw"}, err
}

// Subscribe makes or changes a subscription. When it returns, the subscription is durable and every running server
// has read it. columns are those of the station list; if nil, the server's are taken.
func (o Office) Subscribe(ctx context.Context, s topology.Subscription, columns []string) (Outcome, error) {
	outcome, plan, err := o.Plan(ctx, s, columns)
	if err != nil {
		return outcome, err
	}
	err = o.store(outcome.Subscription, plan)
	if err != nil {
		return outcome, err
	}
	if outcome.Servers, err = o.Store.Announce(ctx, o.Endpoint); err != nil {
		return outcome, err
	}
	if outcome.Servers == 0 {
		outcome.note("no server is running; reports will flow once one starts")
	} else if s.Remote {
		err = o.awaitNational(ctx, &outcome)
	}
	return outcome, err
}

// store makes the queue first, so that no server sees a subscription without one.
func (o Office) store(s topology.Subscription, plan *topology.Plan) error {
	r, err := record.New(topology.SubscriptionKind, s.Name, s)
	if err != nil {
		return err
	}
	err = plan.Apply(o.Store.API.Client)
	if err == nil {
		err = o.Store.Put(r)
	}
	if err == nil || len(plan.Conflicts) > 0 {
		return err
	}
	undoErr := o.undo(s, plan)
	if undoErr != nil {
		return fmt.Errorf("%w; what was made for %s may be left, so repeat the command: %w", err, s.Name, undoErr)
	}
	return err
}

// undo removes what a failed plan made. A write can fail after the record is stored, and then all must stay.
func (o Office) undo(s topology.Subscription, plan *topology.Plan) error {
	stored, err := record.Load[topology.Subscription](o.Store, topology.SubscriptionKind)
	if err != nil {
		return err
	}
	if stored[s.Name].Queue == s.Queue && stored[s.Name].Exchange == s.Exchange {
		return nil
	}
	return plan.Undo(o.Store.API.Client)
}

// Plan checks a subscription as [Office.Subscribe] does, and changes nothing.
func (o Office) Plan(ctx context.Context, s topology.Subscription, columns []string) (Outcome, *topology.Plan, error) {
	outcome := Outcome{Subscription: s, Notes: []string{}}
	if s.Province {
		outcome.Queue = o.Names.Down(s.Name)
	} else if s.Queue == "" && s.Exchange == "" {
		outcome.Queue = o.Names.Subscriber(s.Name)
	}
	live, err := topology.Read(o.Store.API.Client, o.Store.API.VHost)
	if err != nil {
		return outcome, nil, err
	}
	stored, err := live.Subscriptions(o.Names)
	if err != nil {
		return outcome, nil, err
	}
	c := check{Office: o, outcome: &outcome, live: live, stored: stored}
	if err := c.all(ctx, s, columns); err != nil {
		return outcome, nil, err
	}
	var want topology.Topology
	want.AddSubscription(o.Names, outcome.Subscription, live)
	plan := topology.Compare(&want, live)
	outcome.Notes = append(outcome.Notes, plan.Notes...)
	return outcome, plan, nil
}
