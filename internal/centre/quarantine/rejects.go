package quarantine

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/store"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// Rejects are messages on their way into quarantine.
type Rejects struct {
	Messages   []broker.Message
	rejections []journal.Rejection
}

// Add takes what [Quarantine.Reject] returns.
func (r *Rejects) Add(msg broker.Message, rejection journal.Rejection) {
	r.Messages, r.rejections = append(r.Messages, msg), append(r.rejections, rejection)
}

// Put returns once quarantine holds the messages, and the journal their record.
func (r *Rejects) Put(ctx context.Context, to store.Store) error {
	if len(r.Messages) == 0 {
		return nil
	}
	entries, err := journal.Messages(to.Names.Journal, journal.NewRejections(r.rejections)...)
	if err != nil {
		return err
	}
	if err := to.Put(ctx, r.Messages...); err != nil {
		return err
	}
	r.Log(to.Log)
	return to.Put(ctx, entries...)
}

// Log names each with its reason.
func (r *Rejects) Log(log zerolog.Logger) {
	for _, rejection := range r.rejections {
		log.Warn().Str("id", rejection.ID).Str("key", rejection.Key).Msgf("quarantined: %s", rejection.Reason)
	}
}

// Unpack returns the valid reports of the bundle in a message. It adds each other one to rejects, or the whole message
// if the bundle cannot be read.
func (q Quarantine) Unpack(d *amqp.Delivery, rejects *Rejects) bundle.Bundle {
	b, invalid, err := bundle.UnpackValid(d.Body)
	if err != nil {
		rejects.Add(q.Reject(d, err))
	}
	for _, one := range invalid {
		alone := amqp.Delivery{Exchange: d.Exchange, RoutingKey: d.RoutingKey, Body: one.Packed}
		msg, rejection := q.Reject(&alone, one.Reason)
		rejection.Header = clipped(one.Header)
		rejects.Add(msg, rejection)
	}
	return b
}
