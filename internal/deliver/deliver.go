// Package deliver takes reports from a queue to a folder, a command or another broker.
package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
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
func (j Job) Run(ctx context.Context) error {
	return broker.Retry(ctx, j.Log, func(ctx context.Context) error {
		s := broker.NewSession(ctx, stopWait)
		return s.Run(func() error { return j.session(s) })
	})
}

func (j Job) session(s *broker.Session) error {
	conn, err := s.Dial(j.From)
	if err != nil {
		return err
	}
	queue, err := conn.Consume(broker.Subscription{Queue: j.Queue, Prefetch: 2 * j.Target.Batch()})
	if broker.IsNotFound(err) {
		return fmt.Errorf("the queue %s does not exist; metctl subscriptions lists the subscribers' queues", j.Queue)
	} else if err != nil {
		return err
	}
	j.Log.Info().Msgf("delivering from %s", j.Queue)
	for err == nil {
		var held []*amqp.Delivery
		if held, err = queue.Next(s.Taking, j.Target.Batch()); err != nil {
			break
		}
		// A failing target is tried again with the messages in hand, since a quorum queue may limit redeliveries.
		err = broker.Retry(s.Taking, j.Log, func(context.Context) error {
			for len(held) > 0 {
				done, err := j.hand(s.Open, held)
				err, held = cmp.Or(queue.Ack(held[:done]...), err), held[done:]
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return err
}

// hand returns how many of the first messages may be acknowledged.
func (j Job) hand(ctx context.Context, messages []*amqp.Delivery) (done int, err error) {
	var reports []*envelope.Report
	for _, d := range messages {
		r, unreadable := envelope.FromDelivery(d)
		if err = unreadable; err != nil {
			break
		}
		reports = append(reports, r)
	}
	if len(reports) > 0 {
		if done, err = j.Target.Take(ctx, reports); !errors.Is(err, errRejected) {
			return done, err
		}
	}
	if err := j.reject(messages[done], err); err != nil {
		return done, err
	}
	return done + 1, nil
}
