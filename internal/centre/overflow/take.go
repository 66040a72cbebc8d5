package overflow

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/centre/store"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// mergeSize is the size, by [bundle.Size], up to which small bundles are taken together.
const mergeSize = bundle.MaxSize / 3

// A Load is reports that were taken from one queue. They return to it when the connection ends, unless Ack is called.
type Load struct {
	Reports []*envelope.Report
	// Since is when the first of them entered the overflow, if that is known.
	Since time.Time

	deliveries []*amqp.Delivery
	size       int
}

// Ack lets go of the reports. Call it only once their next holder has confirmed them.
func (l *Load) Ack() (err error) {
	for _, d := range l.deliveries {
		err = errors.Join(err, d.Ack(false))
	}
	return err
}

// Take returns a load from the queue of a rank, or nil if that is empty. What is damaged goes to quarantine.
//
// It asks for one bundle at a time. A consumer would hold the bundles of a later rank unacknowledged for as long as
// an earlier one drains, past the broker's timeout.
func (o *Overflow) Take(ctx context.Context, from broker.Client, rejects store.Store, rank int) (*Load, error) {
	q, load := o.queues[rank], &Load{}
	for load.size < mergeSize && q.mayHold.Swap(false) {
		d, err := from.Get(q.name)
		if errors.Is(err, broker.ErrNoQueue) {
			q.exists.Store(false)
		} else if err != nil {
			return nil, err
		}
		if d == nil {
			o.budget.empty(q.name)
			break
		}
		q.mayHold.Store(true)
		o.budget.add(q.name, -len(d.Body))
		if err := load.add(ctx, d, q.name, rejects); err != nil {
			return nil, err
		}
	}
	if len(load.Reports) == 0 {
		return nil, load.Ack()
	}
	return load, nil
}

func (l *Load) add(ctx context.Context, d *amqp.Delivery, queue string, to store.Store) error {
	var rejects quarantine.Rejects
	b := quarantine.Quarantine{Queue: to.Names.Quarantine, From: queue}.Unpack(d, &rejects)
	if err := rejects.Put(ctx, to); err != nil {
		return err
	}
	for _, r := range b.Reports {
		l.size += bundle.Size(r)
	}
	if l.Since.IsZero() {
		l.Since = d.Timestamp
	}
	d.Body = nil
	l.Reports, l.deliveries = append(l.Reports, b.Reports...), append(l.deliveries, d)
	return nil
}
