package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// ErrNoQueue means that a queue does not exist. One that is only out of reach gives another error.
var ErrNoQueue = errors.New("there is no such queue")

// A Client is what a centre's pipelines need of one connection. It is an interface so that a simulation can stand in
// for the broker. It is safe for concurrent use.
type Client interface {
	// Publish writes messages for one exchange, in order, and blocks while too many are unconfirmed. An outcome that
	// fails while Err is nil concerns that exchange alone.
	Publish(msgs ...Message) []Outcome
	// Get takes a queue's first message, or returns nil. The message returns to its queue unless it is acked.
	Get(queue string) (*amqp.Delivery, error)
	// Inspect counts a queue's ready messages and consumers.
	Inspect(queue string) (amqp.Queue, error)
	// Declare makes a durable queue, unless it exists.
	Declare(queue string, arguments amqp.Table) error
	// Attach makes a durable fanout exchange, unless it exists, and binds a queue to it.
	Attach(queue, key, exchange string) error
	// Delete deletes a queue with all that it holds.
	Delete(queue string) error
	// YieldTo is [Conn.YieldTo].
	YieldTo(other Client, queueing time.Duration) (time.Duration, error)
	// Blocked reports whether the broker has an alarm, and has stopped reading from this connection.
	Blocked() bool
	// Address is the host and port that answered.
	Address() string

	Done() <-chan struct{}
	Err() error
	Close()
}

// An Outcome is that of one publish; see [Confirm.Wait].
type Outcome interface{ Wait() error }

// A Dialer opens a client that has at most about window messages unconfirmed, and is closed when ctx ends.
type Dialer func(ctx context.Context, window int) (Client, error)

// Connect is a [Dialer].
func (e Endpoint) Connect(ctx context.Context, window int) (Client, error) {
	conn, err := e.Dial(ctx)
	if err != nil {
		return nil, err
	}
	c := &client{
		conn: conn, window: window, first: make(chan *Publisher, 1),
		publishers: map[string]*Publisher{}, readers: map[string]*amqp.Channel{},
	}
	go func() {
		defer close(c.first)
		if p, err := conn.Publisher(window); err == nil { // The first publish meets the failure again.
			c.first <- p
		}
	}()
	return c, nil
}

// A client has a channel for each exchange and each queue, since the broker closes a channel over a missing one.
type client struct {
	conn   *Conn
	window int
	// first is opened ahead, since that takes two round trips.
	first chan *Publisher

	mu         sync.Mutex
	publishers map[string]*Publisher
	readers    map[string]*amqp.Channel
}

type failure struct{ err error }

func (f failure) Wait() error { return f.err }

func (c *client) Publish(msgs ...Message) []Outcome {
	if len(msgs) == 0 {
		return nil
	}
	outcomes := make([]Outcome, len(msgs))
	publisher, err := c.publisher(msgs[0].Exchange)
	if err != nil {
		for i := range outcomes {
			outcomes[i] = failure{err}
		}
		return outcomes
	}
	for i, confirm := range publisher.Publish(msgs...) {
		outcomes[i] = confirm
	}
	return outcomes
}

func (c *client) publisher(exchange string) (*Publisher, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.publishers[exchange]; p != nil && p.Err() == nil {
		return p, nil
	}
	if len(c.publishers) >= int(c.conn.amqp.Config.ChannelMax)/2 { // The broker sets the limit: 2,047 by default.
		c.retireOne()
	}
	p := <-c.first
	if p == nil {
		var err error
		if p, err = c.conn.Publisher(c.window); err != nil {
			return nil, err
		}
	}
	c.publishers[exchange] = p
	return p, nil
}

// retireOne frees a channel, once all that was published on it has its outcome.
func (c *client) retireOne() {
	for exchange, p := range c.publishers {
		delete(c.publishers, exchange)
		p.current.Load().retire()
		return
	}
}

func (c *client) Get(queue string) (*amqp.Delivery, error) {
	ch, err := c.reader(queue)
	if err != nil {
		return nil, err
	}
	d, found, err := ch.Get(queue, false)
	if !found {
		return nil, queueError(queue, err)
	}
	return &d, nil
}

func (c *client) reader(queue string) (*amqp.Channel, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch := c.readers[queue]; ch != nil && !ch.IsClosed() {
		return ch, nil
	}
	ch, err := c.conn.Channel()
	if err == nil {
		c.readers[queue] = ch
	}
	return ch, err
}

// isNoQueue goes by the broker's words, since it gives a queue that is down the same code as a missing one.
func isNoQueue(err error) bool {
	return IsNotFound(err) && strings.Contains(err.Error(), "NOT_FOUND - no queue")
}

func queueError(queue string, err error) error {
	if isNoQueue(err) {
		return fmt.Errorf("%s: %w", queue, ErrNoQueue)
	}
	if err != nil {
		return fmt.Errorf("the queue %s: %w", queue, err)
	}
	return nil
}

func (c *client) onQueue(queue string, f func(*amqp.Channel) error) error {
	return queueError(queue, c.conn.Do(f))
}

func (c *client) Inspect(queue string) (q amqp.Queue, err error) {
	err = c.onQueue(queue, func(ch *amqp.Channel) (err error) {
		q, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err
	})
	return q, err
}

func (c *client) Declare(queue string, arguments amqp.Table) error {
	return c.onQueue(queue, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(queue, true, false, false, false, arguments)
		return err
	})
}

func (c *client) Attach(queue, key, exchange string) error {
	return c.onQueue(queue, func(ch *amqp.Channel) error {
		if err := ch.ExchangeDeclare(exchange, amqp.ExchangeFanout, true, false, false, false, nil); err != nil {
			return err
		}
		return ch.QueueBind(queue, key, exchange, false, nil)
	})
}

func (c *client) Delete(queue string) error {
	return c.onQueue(queue, func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(queue, false, false, false)
		return err
	})
}

func (c *client) YieldTo(other Client, queueing time.Duration) (time.Duration, error) {
	return c.conn.YieldTo(other.(*client).conn, queueing)
}

// Err also sees a connection that the library has just given up, whose channels fail a moment before it is reported.
func (c *client) Err() error {
	if c.conn.amqp.IsClosed() {
		<-c.conn.Done()
	}
	return c.conn.Err()
}

func (c *client) Blocked() bool         { return c.conn.Blocked() }
func (c *client) Address() string       { return c.conn.Address }
func (c *client) Done() <-chan struct{} { return c.conn.Done() }
func (c *client) Close()                { c.conn.Close() }
