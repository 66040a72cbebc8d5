package monitor

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

const (
	// queuesPeriod is how often the broker renews its own figures.
	queuesPeriod   = 5 * time.Second
	queuesKnownFor = 4 * queuesPeriod
)

// A Queue is a queue as the broker's management API last showed it.
type Queue struct {
	Name string `json:"name"`
	Role string `json:"role"`
	Type string `json:"type"`
	// Waiting includes what a consumer holds and has not acknowledged.
	Waiting   int `json:"waiting"`
	Consumers int `json:"consumers"`
	// In and Out are messages a second.
	In  float32 `json:"in"`
	Out float32 `json:"out"`
	// Readers are the consumers' accounts and hosts.
	Readers []string `json:"readers,omitempty"`
	// StalledSince is set while messages wait for a consumer that finishes none. The oldest is at least so old.
	StalledSince time.Time `json:"stalled_since,omitzero"`

	finished int64
}

// Queues are the broker's queues at a time.
type Queues struct {
	Time   time.Time `json:"time,omitzero"`
	Queues []Queue   `json:"queues"`
}

func (t *Topic) watchQueues(ctx context.Context) error {
	subscribed := record.Derive(t.Records, topology.SubscriptionKind, t.roles)
	alarms := alarm.Group{Set: t.Alarms}
	defer alarms.Show(nil)
	for ; ctx.Err() == nil; broker.Sleep(ctx, queuesPeriod) {
		if err := unlessStopped(ctx, func() error { return t.readQueues(subscribed) }); err != nil {
			return err
		}
		if t.Active() {
			alarms.ShowAlarms(t.queues.Load().stallAlarms())
		} else {
			alarms.Show(nil)
		}
	}
	return nil
}

func (t *Topic) roles(subscriptions map[string]topology.Subscription) map[string]string {
	n := t.Names
	roles := map[string]string{
		n.Intake:     api.RoleIntake,
		n.Backlog:    api.RoleIntake,
		n.Pieces:     api.RoleIntake,
		n.Uplink:     api.RoleUplink,
		n.Processor:  api.RoleProcessor,
		n.Quarantine: api.RoleQuarantine,
	}
	for _, name := range n.Parked {
		roles[name] = api.RoleParked
	}
	for _, name := range []string{n.Lease, n.Journal, n.Totals, n.Remote, n.PieceStream, n.FileStates} {
		roles[name] = api.RoleOwn
	}
	for _, s := range subscriptions {
		roles[s.Queue], roles[s.ForPieces().Queue] = api.RoleSubscriber, api.RoleSubscriber
		for _, name := range n.Overflow(s.Name) {
			roles[name] = api.RoleOwn
		}
	}
	return roles
}

func (t *Topic) readQueues(subscribed func() (map[string]string, error)) error {
	roles, err := subscribed()
	if err != nil {
		return err
	}
	client := t.Records.Store.API
	found, err := client.ListQueuesWithParametersIn(client.VHost,
		url.Values{"columns": {"name,type,exclusive,messages,consumers,message_stats"}})
	if err != nil {
		return client.Explain("list the queues", err)
	}
	now := &Queues{Time: time.Now().UTC(), Queues: []Queue{}}
	for _, q := range found {
		if q.Exclusive {
			continue
		}
		one := Queue{
			Name:      q.Name,
			Role:      cmp.Or(roles[q.Name], api.RoleOther),
			Type:      q.Type,
			Waiting:   q.Messages,
			Consumers: q.Consumers,
		}
		if stats := q.MessageStats; stats != nil {
			one.In, one.Out = stats.PublishDetails.Rate, stats.DeliverGetDetails.Rate
			one.finished = finished(stats)
		}
		now.Queues = append(now.Queues, one)
	}
	order := []string{
		api.RoleIntake,
		api.RoleUplink,
		api.RoleParked,
		api.RoleProcessor,
		api.RoleSubscriber,
		api.RoleQuarantine,
		api.RoleOwn,
		api.RoleOther,
	}
	slices.SortFunc(now.Queues, func(a, b Queue) int {
		return cmp.Or(slices.Index(order, a.Role)-slices.Index(order, b.Role), strings.Compare(a.Name, b.Name))
	})
	now.noteStalls(t.lastQueues())
	t.queues.Store(now)
	return nil
}

// lastQueues never waits for the broker, so that a status is given when it is down.
func (t *Topic) lastQueues() Queues { return *cmp.Or(t.queues.Load(), &Queues{Queues: []Queue{}}) }

// Queues returns the queues with their consumers.
func (t *Topic) Queues() (Queues, error) {
	client := t.Records.Store.API
	consumers, err := client.Consumers()
	readers := map[string][]string{}
	for _, c := range consumers {
		readers[c.Queue.Name] = append(readers[c.Queue.Name], c.Channel.User+"@"+c.Channel.Host)
	}
	result := t.lastQueues()
	result.Queues = slices.Clone(result.Queues)
	for i := range result.Queues {
		result.Queues[i].Readers = slices.Compact(slices.Sorted(slices.Values(readers[result.Queues[i].Name])))
	}
	return result, client.Explain("list the consumers", err)
}

func (qs *Queues) waiting(roles ...string) (n int) {
	for _, q := range qs.Queues {
		if slices.Contains(roles, q.Role) {
			n += q.Waiting
		}
	}
	return n
}
