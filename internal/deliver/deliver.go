// Package deliver takes reports from a queue to a folder, a command or another broker.
package deliver

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/broker"
)

// stopWait is how long the batch in hand may take after a stop, so that a clean stop makes no repeats.
const stopWait = 10 * time.Second

// errRejected means that a target will never take this one report.
var errRejected = errors.New("the target rejected the report")

// A Target is where reports go.
type Target interface {
	// Batch is how many reports Take likes at once.
	Batch() int
	// Take returns how many reports, from the first on, are durably in the target's custody, and why the next is not.
	// What it opens may last until ctx ends.
	Take(ctx context.Context, reports []*envelope.Report) (int, error)
}

// A Job is one queue's delivery.
type Job struct {
	From   broker.Endpoint
	Queue  string
	Target Target
	// Rejects is the folder for messages that are no reports, or that the target rejects.
	Rejects string
	Log     zerolog.Logger
}

// Run delivers until ctx ends. A report leaves the queue only once the target, or the folder of rejects, holds it.
func (j Job) Run(ctx context.Context) error { return broker.Retry(ctx, j.Log, j.session) }

func (j Job) session(ctx context.Context) error {
	grace, release := broker.Grace(ctx, stopWait)
	defer release()
	queue, err := j.From.Consume(grace, broker.Subscription{Queue: j.Queue, Prefetch: 2 * j.Target.Batch()})
	if err != nil {
		return err
	}
	defer queue.Close()
	j.Log.Info().Msgf("delivering from %s", j.Queue)
	for {
		batch, err := queue.Next(ctx, j.Target.Batch())
		if err != nil {
			return err
		}
		done, err := j.hand(grace, batch)
		if err := errors.Join(err, queue.Ack(done...)); err != nil {
			return err
		}
	}
}

// hand returns the messages that may be acknowledged.
func (j Job) hand(ctx context.Context, batch []*amqp.Delivery) (done []*amqp.Delivery, err error) {
	var reports []*envelope.Report
	var messages []*amqp.Delivery
	for _, d := range batch {
		r, unreadable := envelope.FromDelivery(d)
		if unreadable == nil {
			reports, messages = append(reports, r), append(messages, d)
			continue
		}
		if err := j.reject(d, unreadable); err != nil {
			return done, err
		}
		done = append(done, d)
	}
	for len(reports) > 0 {
		taken, err := j.Target.Take(ctx, reports)
		if errors.Is(err, errRejected) {
			if err = j.reject(messages[taken], err); err == nil {
				taken++
			}
		}
		done, reports, messages = append(done, messages[:taken]...), reports[taken:], messages[taken:]
		if err != nil {
			return done, err
		}
	}
	return done, nil
}
