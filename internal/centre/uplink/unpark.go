package uplink

import (
	"errors"
	"fmt"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// A parking is one of the province's queues of bundles that wait for the link.
//
// It is read by basic.get. A consumer would hold bundles of a lower rank
// unacknowledged for as long as a higher one drains, past the broker's timeout.
type parking struct {
	queue string
	// mayHold spares the broker a request to a queue that was just found empty.
	mayHold atomic.Bool
}

func newParking(queue string) *parking { return &parking{queue: queue} }

// unpark returns a load from the first queue that holds any, or an empty one.
// Small bundles, as a long outage at a low rate leaves them, are merged.
func (s *session) unpark(ch *amqp.Channel, queues ...*parking) (load, error) {
	var l load
	var deliveries []amqp.Delivery
	for _, p := range queues {
		for size := 0; size < loadSize/2 && p.mayHold.Swap(false); {
			d, found, err := ch.Get(p.queue, false)
			if err != nil {
				return l, fmt.Errorf("read the queue %s: %w", p.queue, err)
			}
			if !found {
				break
			}
			p.mayHold.Store(true)
			b, err := bundle.Unpack(d.Body)
			if err != nil {
				s.rejectParked(p, &d, err)
				continue
			}
			for _, r := range b.Reports {
				size += bundle.Size(r)
			}
			d.Body = nil
			l.reports, deliveries = append(l.reports, b.Reports...), append(deliveries, d)
		}
		if len(l.reports) > 0 {
			break
		}
	}
	l.putBack = func() {} // Closing the channel does that.
	l.release = func() (err error) {
		for _, d := range deliveries {
			err = errors.Join(err, d.Ack(false))
		}
		return err
	}
	return l, nil
}

func (s *session) rejectParked(p *parking, d *amqp.Delivery, reason error) {
	q := s.quarantine
	q.From = p.queue
	var r quarantine.Rejects
	r.Add(q.Reject(d, reason))
	s.rejectAside(r, func() error { return d.Ack(false) })
}
