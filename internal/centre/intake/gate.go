package intake

import (
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
	"github.com/metrelay/metrelay/topology"
)

// A Gate decides what a server lets in. Each of its errors is a reason for quarantine.
type Gate struct {
	Accounts *topology.Accounts
	Catalog  *catalog.Catalog
}

// Report reads a message that holds one report.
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

// Bundle unpacks a province's bundle. Each report must still pass [Gate.Bundled].
func (g Gate) Bundle(d *amqp.Delivery) (bundle.Bundle, error) {
	b, err := bundle.Unpack(d.Body)
	if err == nil && d.RoutingKey != bundle.Key(b.Centre) && d.RoutingKey != bundle.BacklogKey(b.Centre) {
		err = fmt.Errorf("the bundle claims the centre %.40q, but came under the key %s", b.Centre, d.RoutingKey)
	}
	return b, err
}

// Bundled checks one report of a bundle.
func (g Gate) Bundled(b bundle.Bundle, r *envelope.Report) error {
	if err := g.Accounts.CheckBundle(bundle.Key(b.Centre), b.Centre, r); err != nil {
		return err
	}
	return g.checkBody(r)
}

func (g Gate) checkBody(r *envelope.Report) error {
	return identify.CheckBody(g.Catalog.Lookup(r.Code).Body, r.Body)
}
