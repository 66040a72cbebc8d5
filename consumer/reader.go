package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// joinPrefetch is the prefetch of a reader that joins pieces. It never changes: that takes a new subscription, and
// a second consumer of the queue would then get the rest of a file.
const joinPrefetch = 16

// errFirstPiece ends a connection whose prefetch may change, before it has acknowledged any piece.
var errFirstPiece = errors.New("the first piece of a large file has come")

// A reader is the state of one Run. One session at a time uses it.
type reader struct {
	options  Consumer
	endpoint broker.Endpoint
	store    StoreFunc
	retryLog zerolog.Logger
	files    *finisher // nil unless the caller takes large files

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

func (m *message) hasPiece() bool { return slices.ContainsFunc(m.reports, (*envelope.Report).IsPiece) }

func (r *reader) session(ctx context.Context) error {
	err := errFirstPiece
	for errors.Is(err, errFirstPiece) {
		s := broker.NewSession(ctx, stopWait)
		err = s.Run(func() error { return r.read(s) })
	}
	return err
}

// read reads over one connection, until that fails or the consumer is stopped.
func (r *reader) read(s *broker.Session) error {
	conn, err := s.Dial(r.endpoint)
	if err != nil {
		return err
	}
	name := r.options.Queue
	from := broker.Subscription{Queue: name, Prefetch: 2 * r.options.MaxReports}
	if r.files != nil && r.files.folder.InUse() {
		from.Prefetch, from.Fixed = min(from.Prefetch, joinPrefetch), true
	}
	queue, err := conn.Consume(from)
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
		if !from.Fixed && slices.ContainsFunc(r.held, (*message).hasPiece) {
			return r.beginJoining()
		}
		// A failure is tried again with the messages in hand, since a quorum queue may limit redeliveries.
		err = broker.Retry(s.Taking, r.retryLog, func(context.Context) error { return r.settle(s.Open, queue) })
		if err != nil {
			return err
		}
	}
}

func (r *reader) beginJoining() error {
	if r.files == nil {
		return broker.Stop(fmt.Errorf("the queue %s holds pieces of large files, which stay there until "+
			"JoinFolder and StoreFile are set", r.options.Queue))
	}
	return cmp.Or(r.files.folder.Make(), errFirstPiece)
}

func (r *reader) hold(d *amqp.Delivery) {
	m := &message{delivery: d}
	m.reports, m.unreadable = envelope.Unpack(d)
	for _, report := range m.reports {
		if !report.IsPiece() {
			continue
		}
		if _, err := report.PieceBytes(); err != nil {
			m.reports, m.unreadable = nil, err
		}
	}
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

// storeGroup gives the caller the next reports, or the folder the next pieces, and counts those that were stored.
// A group ends before an unreadable message.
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
	pieces := group[0].IsPiece()
	if other := slices.IndexFunc(group, func(r *envelope.Report) bool { return r.IsPiece() != pieces }); other > 0 {
		group = group[:other:other]
	}
	var err error
	if pieces {
		err = r.files.add(group)
	} else {
		err = r.store(ctx, group)
	}
	for _, m := range sources[:countStored(len(group), err)] {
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
