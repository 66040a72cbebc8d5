package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// A reader is the state of one Run. One session at a time uses it.
type reader struct {
	options  Consumer
	endpoint broker.Endpoint
	store    StoreFunc
	retryLog zerolog.Logger

	// held are the messages in hand, in order.
	held     []*message
	progress progress
}

// A message is a delivery that is not yet acknowledged.
type message struct {
	delivery *amqp.Delivery
	reports  []*envelope.Report
	stored   int
	// unreadable is why the message has no reports, until the caller has kept it.
	unreadable error
}

func (m *message) done() bool { return m.unreadable == nil && m.stored == len(m.reports) }

// session reads over one connection, until that fails or the consumer is stopped.
func (r *reader) session(s *broker.Session) error {
	conn, err := s.Dial(r.endpoint)
	if err != nil {
		return err
	}
	name := r.options.Queue
	queue, err := conn.Consume(broker.Subscription{Queue: name, Prefetch: 2 * r.options.MaxReports})
	if broker.IsNotFound(err) {
		return fmt.Errorf("the queue %s does not exist; metctl subscriptions lists the subscribers' queues", name)
	} else if err != nil {
		return err
	}
	r.options.Log.Info("delivering from " + name)
	defer r.release()
	for {
		deliveries, err := queue.Next(s.Taking, r.options.MaxReports)
		if err != nil {
			return err
		}
		for _, d := range deliveries {
			r.hold(d)
		}
		// A failure is tried again with the messages in hand, since a quorum queue may limit redeliveries.
		err = broker.Retry(s.Taking, r.retryLog, func(context.Context) error { return r.settle(s.Open, queue) })
		if err != nil {
			return err
		}
	}
}

func (r *reader) hold(d *amqp.Delivery) {
	m := &message{delivery: d}
	m.reports, m.unreadable = envelope.Unpack(d)
	if len(m.reports) > 1 {
		m.stored = r.progress.take(d)
	}
	r.held = append(r.held, m)
}

// release forgets the messages in hand, which the broker will deliver again.
func (r *reader) release() {
	for _, m := range r.held {
		if m.stored > 0 {
			r.progress.note(m.delivery, m.stored)
		}
	}
	r.held = nil
}

// settle hands over all that is held, and acknowledges each message as soon as the caller has the whole of it.
func (r *reader) settle(ctx context.Context, queue *broker.Consumer) error {
	for len(r.held) > 0 && ctx.Err() == nil {
		var err error
		if first := r.held[0]; first.unreadable != nil {
			err = r.keep(ctx, first)
		} else {
			err = r.storeGroup(ctx)
		}
		if err := cmp.Or(r.ackDone(queue), err); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (r *reader) keep(ctx context.Context, m *message) error {
	if r.options.Unreadable == nil {
		return broker.Stop(fmt.Errorf("%w: %w; it stays in the queue %s until Unreadable is set to keep it",
			ErrUnreadable, m.unreadable, r.options.Queue))
	}
	if err := r.options.Unreadable(ctx, m.delivery, m.unreadable); err != nil {
		return err
	}
	m.unreadable = nil
	return nil
}

// storeGroup gives the caller the next reports, up to the next unreadable message, and counts those that it stored.
func (r *reader) storeGroup(ctx context.Context) error {
	var group []*envelope.Report
	var sources []*message
	for _, m := range r.held {
		if m.unreadable != nil {
			break
		}
		rest := m.reports[m.stored:]
		for _, report := range rest[:min(len(rest), r.options.MaxReports-len(group))] {
			group = append(group, report)
			sources = append(sources, m)
		}
	}
	err := r.store(ctx, group)
	for _, m := range sources[:countStored(len(sources), err)] {
		m.stored++
	}
	return err
}

// countStored reads the result of a StoreFunc. A count that cannot be true is not trusted with any report.
func countStored(given int, err error) int {
	if err == nil {
		return given
	}
	partial, ok := errors.AsType[*PartialError](err)
	if !ok || partial.Stored < 0 || partial.Stored > given {
		return 0
	}
	return partial.Stored
}

func (r *reader) ackDone(queue *broker.Consumer) error {
	var done []*amqp.Delivery
	for len(r.held) > 0 && r.held[0].done() {
		done = append(done, r.held[0].delivery)
		r.held[0] = nil // Its body need not wait for the others to be freed.
		r.held = r.held[1:]
	}
	return queue.Ack(done...)
}
