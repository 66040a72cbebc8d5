package intake

import (
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
	"github.com/metrelay/metrelay/topology"
)

// A Gate decides what a server lets in from one queue. All else goes to quarantine.
type Gate struct {
	Accounts   *topology.Accounts
	Catalog    *catalog.Catalog
	Quarantine quarantine.Quarantine
}

// Admitted is what passed of one message.
type Admitted struct {
	Reports   []*envelope.Report
	Heartbeat *envelope.Heartbeat
	// Bundled says that the reports came in a bundle, and so have not passed the topic's exchange.
	Bundled bool
	// Echo says that the report is a copy of this server's, from a subscription that feeds the topic's exchange.
	Echo bool
}

// Admit reads a message of any kind, and adds what does not pass to rejects.
func (g Gate) Admit(d *amqp.Delivery, rejects *quarantine.Rejects) (a Admitted) {
	centre := quarantine.Restore(d)
	var err error
	switch {
	case g.isOwnBundle(d), bundle.IsKey(d.RoutingKey):
		return Admitted{Reports: g.bundle(d, rejects), Bundled: true}
	case envelope.IsHeartbeatKey(d.RoutingKey):
		a.Heartbeat, err = envelope.HeartbeatFromDelivery(d)
	default:
		var r *envelope.Report
		r, err = g.Report(d)
		if err == nil && centre != "" { // It was quarantined out of that centre's bundle, and is being retried.
			err = g.Accounts.CheckBundle(bundle.Key(centre), centre, r)
		}
		_, echo := d.Headers[envelope.CopyHeader]
		a = Admitted{Reports: []*envelope.Report{r}, Bundled: d.Exchange == "" && !echo, Echo: echo}
	}
	if err != nil {
		rejects.Add(g.Quarantine.RejectFrom(centre, d, err))
		return Admitted{}
	}
	return a
}

// Report reads a message that holds one report. The error is a reason for quarantine.
func (g Gate) Report(d *amqp.Delivery) (*envelope.Report, error) {
	if _, ok := d.Headers[broker.UnreadableHeader]; ok {
		return nil, errors.New("the headers are too long, or nested too deep, to be read")
	}
	r, err := envelope.FromDelivery(d)
	if err != nil {
		return nil, err
	}
	if err := g.Accounts.Check(r); err != nil {
		return nil, err
	}
	return r, g.checkBody(r)
}

// isOwnBundle reports whether the server put a message straight into the queue, as the downlink and the overflow do.
// No enrolled account may publish that way.
func (g Gate) isOwnBundle(d *amqp.Delivery) bool {
	return d.Exchange == "" && d.RoutingKey == g.Quarantine.From
}

func (g Gate) bundle(d *amqp.Delivery, rejects *quarantine.Rejects) []*envelope.Report {
	b := g.Quarantine.Unpack(d, rejects)
	rightKey := g.isOwnBundle(d) || d.RoutingKey == bundle.Key(b.Centre) || d.RoutingKey == bundle.BacklogKey(b.Centre)
	if len(b.Reports) > 0 && !rightKey {
		reason := fmt.Errorf("the bundle claims the centre %.40q, but came under the key %s", b.Centre, d.RoutingKey)
		rejects.Add(g.Quarantine.Reject(d, reason))
		return nil
	}
	passed := b.Reports[:0]
	for _, r := range b.Reports {
		err := g.Accounts.CheckBundle(bundle.Key(b.Centre), b.Centre, r)
		if err == nil {
			err = g.checkBody(r)
		}
		if err != nil {
			rejects.Add(g.Quarantine.RejectReport(b.Centre, r, err))
			continue
		}
		passed = append(passed, r)
	}
	return passed
}

func (g Gate) checkBody(r *envelope.Report) error {
	if r.IsPiece() {
		_, err := r.PieceBytes()
		return err
	}
	return identify.CheckBody(g.Catalog.Lookup(r.Code).Body, r.Body)
}
