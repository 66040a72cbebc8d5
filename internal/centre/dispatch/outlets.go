package dispatch

import (
	"cmp"
	"errors"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/topology"
)

// highPriority is above 4, where a quorum queue parts its two levels.
const highPriority = 9

// outlets publish copies to subscribers. Each copy is a publish of its own, so
// that a refusal or a missing queue names its subscriber.
type outlets struct {
	conn   *broker.Conn
	out    string
	window int
	shared *broker.Publisher
	// byExchange has a channel for each target exchange, since a missing one closes it.
	byExchange map[string]*broker.Publisher
}

func (d *Dispatcher) openOutlets(session *broker.Session, window int) (*outlets, error) {
	conn, err := session.Dial(d.Endpoint)
	if err != nil {
		return nil, err
	}
	o := &outlets{conn: conn, out: d.Names.Out, window: window, byExchange: map[string]*broker.Publisher{}}
	o.shared, err = conn.Publisher(window)
	return o, err
}

// publish returns a confirm for each place. It is for one goroutine at a time.
func (o *outlets) publish(
	to topology.Subscription,
	reports []*envelope.Report,
	places []int,
) (_ []*broker.Confirm, err error) {
	if to.Province {
		return slices.Repeat(o.shared.Publish(o.bundleFor(to, reports, places)), len(places)), nil
	}
	msgs := make([]broker.Message, len(places))
	for i, place := range places {
		msgs[i] = o.copyFor(to, reports[place])
	}
	if to.Exchange == "" {
		return o.shared.Publish(msgs...), nil
	}
	publisher := o.byExchange[to.Exchange]
	if publisher == nil || publisher.Err() != nil {
		if publisher, err = o.conn.Publisher(o.window); err != nil {
			return nil, err
		}
		o.byExchange[to.Exchange] = publisher
	}
	return publisher.Publish(msgs...), nil
}

func (o *outlets) copyFor(to topology.Subscription, r *envelope.Report) broker.Message {
	p := r.Publishing(envelope.Form(to.Form))
	if to.UrgentFirst {
		if p.Priority = 0; r.Lane == envelope.LaneUrgent {
			p.Priority = highPriority
		}
	}
	return o.address(to, r.Key, p)
}

// bundleFor relies on a batch, and so any part of it, fitting one bundle.
func (o *outlets) bundleFor(to topology.Subscription, reports []*envelope.Report, places []int) broker.Message {
	wanted := make([]*envelope.Report, len(places))
	for i, place := range places {
		wanted[i] = reports[place]
	}
	p := bundle.Publishing(bundle.Pack(envelope.National, wanted, bundle.ForLink))
	p.Headers = amqp.Table{}
	if slices.ContainsFunc(wanted, func(r *envelope.Report) bool { return r.Lane == envelope.LaneUrgent }) {
		p.Priority = highPriority
	}
	return o.address(to, bundle.Key(envelope.National), p)
}

func (o *outlets) address(to topology.Subscription, key string, p amqp.Publishing) broker.Message {
	p.Headers[broker.CopyHeader] = to.Name
	if to.Exchange == "" { // The BCC does the routing, and the consumer still sees the report's own key.
		p.Headers["BCC"] = []any{to.Name}
	}
	return broker.Message{Exchange: cmp.Or(to.Exchange, o.out), Key: key, Publishing: p}
}

// await returns the places of the copies that the subscriber did not take, and
// why. It fails only if the broker did.
func (o *outlets) await(c copies) (refused []int, why, err error) {
	for i, confirm := range c.confirms {
		err := confirm.Wait()
		switch {
		case err == nil:
		case errors.Is(err, broker.ErrUnroutable) && c.to.Exchange != "": // Nobody there has bound this key.
		case o.shared.Err() != nil:
			return nil, nil, o.shared.Err()
		default:
			refused, why = append(refused, c.places[i]), err
		}
	}
	return refused, why, nil
}
