package dispatch

import (
	"cmp"
	"errors"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/topology"
)

// highPriority is above 4, where a quorum queue parts its two levels.
const highPriority = 9

// copies are the reports that one subscriber is to get. Each is a publish of its own, so that a refusal or a missing
// queue names its subscriber.
type copies struct {
	to       *Subscriber
	route    *routing.Route
	reports  []*envelope.Report
	outcomes []broker.Outcome // for each of the reports, once they are published
	late     []*envelope.Report
}

// publish matches a batch and publishes its copies. It waits for no confirm.
func (p *pipeline) publish(b *batch) {
	names, routes := p.dispatcher.Names, b.table.routes
	fetched := p.queue == names.Remote
	bySubscriber := map[int]*copies{}
	var matched []int
	for place, r := range b.reports {
		if b.about[place].copied {
			continue
		}
		matched = routes.Match(r, matched)
		for _, i := range matched {
			route := routes.List[i]
			// A report that came singly has passed the topic's exchange already, and a fetched one would go back up.
			loops := route.Exchange == names.Exchange && (fetched || !b.about[place].bundled)
			if loops || fetched && !route.Remote {
				continue
			}
			if bySubscriber[i] == nil {
				bySubscriber[i] = &copies{to: b.table.subscribers[i], route: route}
				b.copies = append(b.copies, bySubscriber[i])
			}
			bySubscriber[i].reports = append(bySubscriber[i].reports, r)
		}
	}
	for _, c := range b.copies {
		// With no room in the overflow, a report that is not even tried would be skipped.
		if c.route.Broken == nil && (!c.to.refusing.Load() || !c.to.overflow.HasRoom()) {
			c.publish(p.copies, names)
			c.to.sentDirect.Add(int64(len(c.reports)))
		}
	}
}

func (c *copies) publish(client broker.Client, names topology.Names) {
	to := c.route.Subscription
	if to.Province {
		for part := range bundle.Split(c.reports) {
			outcome := client.Publish(address(names, to, bundle.Key(envelope.National), bundleOf(part)))
			c.outcomes = append(c.outcomes, slices.Repeat(outcome, len(part))...)
		}
		return
	}
	msgs := make([]broker.Message, len(c.reports))
	for i, r := range c.reports {
		msgs[i] = address(names, to, r.Key, copyOf(r, to))
	}
	c.outcomes = client.Publish(msgs...)
}

func copyOf(r *envelope.Report, to topology.Subscription) amqp.Publishing {
	p := r.Publishing(envelope.Form(to.Form))
	switch {
	case to.UrgentFirst && isUrgent(r):
		p.Priority = highPriority
	case to.UrgentFirst:
		p.Priority = 0
	}
	return p
}

func bundleOf(reports []*envelope.Report) amqp.Publishing {
	p := bundle.Publishing(bundle.Pack(envelope.National, reports, bundle.ForLink))
	p.Headers = amqp.Table{}
	if slices.ContainsFunc(reports, isUrgent) {
		p.Priority = highPriority
	}
	return p
}

func isUrgent(r *envelope.Report) bool { return r.Lane == envelope.LaneUrgent }

func address(names topology.Names, to topology.Subscription, key string, p amqp.Publishing) broker.Message {
	p.Headers[broker.CopyHeader] = to.Name
	if to.Exchange == "" { // The BCC does the routing, and the consumer still sees the report's own key.
		p.Headers["BCC"] = []any{to.Name}
	}
	return broker.Message{Exchange: cmp.Or(to.Exchange, names.Out), Key: key, Publishing: p}
}

// await leaves in c.late the reports that the subscriber did not take or was not offered, and returns why it refused
// any. It fails only if the connection did.
func (c *copies) await(client broker.Client) (refusal, err error) {
	if c.outcomes == nil {
		c.late = c.reports
	}
	for i, outcome := range c.outcomes {
		err := outcome.Wait()
		switch {
		case err == nil:
		case errors.Is(err, broker.ErrUnroutable) && c.route.Exchange != "": // Nobody there has bound this key.
		case client.Err() != nil:
			return nil, client.Err()
		default:
			c.late, refusal = append(c.late, c.reports[i]), err
		}
	}
	return refusal, nil
}
