package dispatch

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

const (
	// inOrder is how many of the live reports that a session finds waiting go before new ones. The rest become backlog.
	inOrder = 500
	// anyCentre is the centre of the bundles that they are put into. They have passed the gate, and no account has this name.
	anyCentre = ""
)

// waited reports whether a delivery was in the national intake when the session began. It must see each one in turn.
func (a *admission) waited(d *amqp.Delivery) bool {
	from := a.batch.from
	if a.Names.Backlog == "" || from.queue != a.Names.Intake {
		return false
	}
	from.waiting--
	return from.waiting >= 0 || d.Redelivered // A queue that is choosing a leader counts none.
}

// addOld takes a report of a bundle that waited.
func (a *admission) addOld(r *envelope.Report) error {
	if a.old++; a.old <= inOrder || r.Lane == envelope.LaneUrgent {
		return a.add(r, bundled)
	}
	size := bundle.Size(r)
	err := a.makeRoom(size)
	r.Lane = envelope.LaneBacklog
	a.batch.aside, a.batch.asideSize = append(a.batch.aside, r), a.batch.asideSize+size
	return err
}

// setAside publishes a batch's old reports to the backlog's queue, as one bundle.
func (s *session) setAside(b *batch) []*broker.Confirm {
	if len(b.aside) == 0 {
		return nil
	}
	packed := bundle.Pack(anyCentre, b.aside, bundle.ForStorage)
	b.aside = nil
	return s.own.Publish(broker.Message{Key: s.Names.Backlog, Publishing: bundle.Publishing(packed)})
}
