package dispatch

import (
	"errors"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// copies are the reports that one subscriber is to get. No publish serves two, so that a refusal or a missing
// queue names its subscriber.
type copies struct {
	to      *Subscriber
	route   *routing.Route
	reports []*envelope.Report
	// Once they are published, each message has a part of the reports, and an outcome.
	parts    [][]*envelope.Report
	outcomes []broker.Outcome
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
	writer := routing.Writer{Out: names.Out}
	for _, c := range b.copies {
		// With no room in the overflow, a report that is not even tried would be skipped.
		if c.route.Broken == nil && (!c.to.refusing.Load() || !c.to.overflow.HasRoom()) {
			c.publish(p.copies, &writer)
			c.to.sentDirect.Add(int64(len(c.reports)))
		}
	}
}

func (c *copies) publish(client broker.Client, writer *routing.Writer) {
	messages := writer.Messages(c.route.Subscription, c.reports)
	c.parts, c.outcomes = messages.Reports, client.Publish(messages.List...)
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
			c.late, refusal = append(c.late, c.parts[i]...), err
		}
	}
	return refusal, nil
}
