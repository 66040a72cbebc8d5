package dispatch

import (
	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// copies are some reports that one subscriber is to get, or one piece.
type copies struct {
	to      *Subscriber
	route   *routing.Route
	reports []*envelope.Report
	// sent is nil if they were not offered.
	sent *routing.Messages
	late []*envelope.Report
	// skipped says that a piece found no room in the overflow.
	skipped bool
}

// match fills in a batch's copies.
func (p *pipeline) match(b *batch) {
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
			if r.IsPiece() {
				piece := []*envelope.Report{r}
				b.copies = append(b.copies, &copies{to: b.table.subscribers[i], route: route, reports: piece})
				continue
			}
			if bySubscriber[i] == nil {
				bySubscriber[i] = &copies{to: b.table.subscribers[i], route: route}
				b.copies = append(b.copies, bySubscriber[i])
			}
			bySubscriber[i].reports = append(bySubscriber[i].reports, r)
		}
	}
}

// publish matches a batch and publishes its copies. It waits for no confirm.
func (p *pipeline) publish(b *batch) {
	p.match(b)
	writer := routing.NewWriter(p.dispatcher.Names)
	for _, c := range b.copies {
		if c.mayGoDirect(p.copies) {
			c.publish(p.copies, writer)
			c.to.noteDirect(c.reports)
		}
	}
}

func (c *copies) mayGoDirect(client broker.Client) bool {
	switch {
	case c.route.Broken != nil:
		return false
	// A report that is not even tried would be skipped.
	case !c.to.overflow.HasRoom(), c.reports[0].IsPiece() && !c.to.overflow.HasPieceRoom():
		return true
	case c.to.refusing.Load():
		return false
	}
	return !c.reports[0].IsPiece() || takesPieceNow(client, c.route)
}

func (c *copies) publish(client broker.Client, writer *routing.Writer) {
	c.sent = writer.ToSubscriber(c.route.For(c.reports[0]), c.reports)
	c.sent.Publish(client)
}

// await leaves in c.late the reports that the subscriber did not take or was not offered, and returns why it refused
// any. It fails only if the connection did.
func (c *copies) await(client broker.Client) (refusal, err error) {
	if c.sent == nil {
		c.late = c.reports
		return nil, nil
	}
	c.late, refusal, err = c.sent.Await()
	if broker.IsNotFound(refusal) && c.to.attach(client) { // Its exchange was missing.
		c.reports = c.late
		c.publish(client, routing.NewWriter(c.to.dispatcher.Names))
		c.late, refusal, err = c.sent.Await()
	}
	return refusal, err
}
