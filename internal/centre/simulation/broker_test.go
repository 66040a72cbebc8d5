package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/topology"
)

var errLost = errors.New("the connection was lost")

// A model is one broker. The world's lock guards it.
type model struct {
	world  *world
	names  topology.Names
	queues map[string]*queue
}

type queue struct {
	messages []*message
	full     bool
	// silent makes it neither confirm nor refuse, as a queue does that has lost its majority.
	silent bool
	// received counts the reports that a subscriber's queue has taken, by file name.
	received map[string]int
}

type message struct {
	amqp.Delivery
	reports []string // file names
	holder  *client  // nil while it is ready
}

func newModel(w *world, names topology.Names) *model {
	m := &model{world: w, names: names, queues: map[string]*queue{}}
	for _, name := range names.Own() {
		m.queues[name] = &queue{}
	}
	return m
}

func (m *model) route(msg broker.Message) string {
	switch {
	case msg.Exchange == "":
		return msg.Key
	case m.names.IsOut(msg.Exchange):
		return m.names.Subscriber(strings.TrimPrefix(msg.Exchange, m.names.OutTo("")))
	case strings.HasSuffix(msg.Key, ".backlog"):
		return m.names.Backlog
	}
	return m.names.Intake
}

// store returns what the publish's confirm says.
func (m *model) store(msg broker.Message) error {
	name := m.route(msg)
	q := m.queues[name]
	switch {
	case q == nil:
		return broker.ErrUnroutable
	case q.silent:
		return broker.ErrUnconfirmed
	case q.full:
		return broker.ErrRefused
	case name == m.names.Journal:
		m.world.journal(m, msg.Body)
	case q.received != nil:
		q.received[msg.Headers["FileName"].(string)]++
	default:
		q.add(msg)
	}
	return nil
}

func (q *queue) add(msg broker.Message) {
	stored := &message{Delivery: amqp.Delivery{
		Exchange: msg.Exchange, RoutingKey: msg.Key, Headers: msg.Headers, MessageId: msg.MessageId,
		Timestamp: msg.Timestamp, Body: msg.Body,
	}}
	if name, single := msg.Headers["FileName"].(string); single {
		stored.reports = []string{name}
	} else if b, _, err := bundle.Headers(msg.Body); err == nil {
		for _, r := range b.Reports {
			stored.reports = append(stored.reports, r.FileName)
		}
	}
	q.messages = append(q.messages, stored)
}

func (q *queue) ready() (ready []*message) {
	for _, msg := range q.messages {
		if msg.holder == nil {
			ready = append(ready, msg)
		}
	}
	return ready
}

func (w *world) journal(m *model, stored []byte) {
	e, _ := journal.Decode(stored)
	if m != w.national || e.Kind != journal.Delivered {
		return
	}
	reports, _, _ := e.Headers()
	for _, r := range reports {
		w.journalled[r.FileName] = true
	}
}

// A client is one connection. What it sends takes effect only when the schedule says so.
type client struct {
	model  *model
	server *server
	life   context.Context
	end    context.CancelCauseFunc

	publishes, confirms []*publish
	acks                []uint64
	held                map[uint64]*message
	lastTag             uint64

	// A consumer has these too.
	consumes  broker.Subscription
	delivered chan []*amqp.Delivery
}

type publish struct {
	msg    broker.Message
	result error
	done   chan struct{}
	by     *client
}

func (p *publish) Wait() error {
	select {
	case <-p.done:
	case <-p.by.Done():
		return p.by.Err()
	}
	if errors.Is(p.result, broker.ErrUnconfirmed) {
		broker.Sleep(p.by.life, 20*time.Second)
		p.by.end(p.result)
	}
	return p.result
}

func (m *model) connect(ctx context.Context, by *server) (*client, error) {
	defer m.world.lock()()
	if by.crashed || m != by.home && m.world.linkDown {
		return nil, errLost
	}
	c := &client{model: m, server: by, held: map[uint64]*message{}, delivered: make(chan []*amqp.Delivery, 1)}
	c.life, c.end = context.WithCancelCause(ctx)
	m.world.clients = append(m.world.clients, c)
	return c, nil
}

func (m *model) dialer(by *server) broker.Dialer {
	return func(ctx context.Context, _ int) (broker.Client, error) {
		c, err := m.connect(ctx, by)
		if err != nil {
			return nil, err
		}
		return c, nil
	}
}

// Open implements [intake.Opener].
func (s *server) Open(session *broker.Session, from broker.Subscription) (intake.Source, int, error) {
	connected, err := session.Connect(s.home.dialer(s), 1)
	if err != nil {
		return nil, 0, err
	}
	defer s.home.world.lock()()
	c := connected.(*client)
	c.consumes = from
	return source{c}, len(s.home.queues[from.Queue].ready()), nil
}

type source struct{ *client }

func (s source) Next(ctx context.Context, _ int) ([]*amqp.Delivery, error) {
	select {
	case deliveries := <-s.delivered:
		return deliveries, nil
	case <-s.Done():
		return nil, s.Err()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s source) Ack(deliveries ...*amqp.Delivery) (err error) {
	for _, d := range deliveries {
		err = errors.Join(err, d.Ack(false))
	}
	return err
}

func (c *client) take(msg *message) *amqp.Delivery {
	c.lastTag++
	d := msg.Delivery
	d.Acknowledger, d.DeliveryTag = c, c.lastTag
	c.held[c.lastTag], msg.holder, msg.Redelivered = msg, c, true
	return &d
}

// requeue gives back all that the client holds. Its later acks for those do nothing.
func (c *client) requeue() {
	for _, msg := range c.held {
		msg.holder = nil
	}
	clear(c.held)
}

func (c *client) applyAck() {
	msg := c.held[c.acks[0]]
	delete(c.held, c.acks[0])
	c.acks = c.acks[1:]
	for _, q := range c.model.queues {
		q.messages = slices.DeleteFunc(q.messages, func(other *message) bool { return other == msg })
	}
}

func (c *client) Publish(msgs ...broker.Message) (outcomes []broker.Outcome) {
	defer c.model.world.lock()()
	for _, msg := range msgs {
		p := &publish{msg: msg, done: make(chan struct{}), by: c}
		if outcomes = append(outcomes, p); c.Err() == nil {
			c.publishes = append(c.publishes, p)
		}
	}
	return outcomes
}

func (c *client) Ack(tag uint64, _ bool) error {
	defer c.model.world.lock()()
	if c.Err() == nil {
		c.acks = append(c.acks, tag)
	}
	return c.Err()
}

func (c *client) Nack(uint64, bool, bool) error { panic("the servers never nack") }
func (c *client) Reject(uint64, bool) error     { panic("the servers never reject") }

// on runs f at once, for the calls that the broker answers.
func (c *client) on(name string, f func(*queue)) error {
	defer c.model.world.lock()()
	q := c.model.queues[name]
	switch {
	case c.Err() != nil:
		return c.Err()
	case q == nil:
		return fmt.Errorf("%s: %w", name, broker.ErrNoQueue)
	}
	f(q)
	return nil
}

func (c *client) Get(name string) (d *amqp.Delivery, err error) {
	err = c.on(name, func(q *queue) {
		if ready := q.ready(); len(ready) > 0 {
			d = c.take(ready[0])
		}
	})
	return d, err
}

func (c *client) Inspect(name string) (state amqp.Queue, err error) {
	err = c.on(name, func(q *queue) { state.Messages = len(q.ready()) })
	return state, err
}

func (c *client) Declare(name string, _ amqp.Table) error {
	defer c.model.world.lock()()
	if c.model.queues[name] == nil && c.Err() == nil {
		c.model.queues[name] = &queue{}
	}
	return c.Err()
}

func (c *client) Delete(name string) error {
	return c.on(name, func(*queue) {
		delete(c.model.queues, name)
		c.model.world.seen["an overflow is deleted"]++
	})
}

func (c *client) Attach(name, _, _ string) error                              { return c.on(name, func(*queue) {}) }
func (c *client) YieldTo(broker.Client, time.Duration) (time.Duration, error) { return 0, nil }
func (c *client) Blocked() bool                                               { return false }
func (c *client) Address() string                                             { return "model" }
func (c *client) Done() <-chan struct{}                                       { return c.life.Done() }

func (c *client) Err() error { return context.Cause(c.life) }

func (c *client) Close() { c.end(errors.New("closed")) }
