package broker

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
)

// TagPrefix starts the consumer tag of a [Consumer], unless its Subscription sets another.
const TagPrefix = "metrelay-"

// batchBytes ends a batch, so that large messages are not all worked on at once.
const batchBytes = 1 << 20

// A Subscription says what to consume, and how much to hold unacknowledged.
type Subscription struct {
	Queue string
	// Prefetch limits the messages held. The broker is asked for two at first, then for as many as fit MaxBytes.
	Prefetch int
	// Fixed asks for all of Prefetch, and never subscribes again. Set it for a queue with a single active
	// consumer, which would pass to another, and for one that is deleted with its last consumer.
	Fixed bool
	// MaxBytes limits their bytes, give or take one, but two may always be held; the default is 16 MiB.
	MaxBytes int
	// Tag starts the consumer tag; the default is TagPrefix.
	Tag  string
	Args amqp.Table
}

// A Consumer reads one queue over a connection of its own. Whatever is not
// acknowledged when it closes is delivered again.
type Consumer struct {
	*Conn
	ch      *amqp.Channel
	arrived chan *amqp.Delivery
	budget  *budget
	// room is how many more deliveries Next may give out. After a change of prefetch, more may have arrived.
	room      atomic.Int64
	roomFreed chan struct{}

	mu    sync.Mutex
	acked uint64          // every tag up to this one is acknowledged
	ahead map[uint64]bool // as are these later ones
}

// Consume dials and starts a consumer, which is closed when ctx ends.
func (e Endpoint) Consume(ctx context.Context, s Subscription) (*Consumer, error) {
	conn, err := e.Dial(ctx)
	if err != nil {
		return nil, err
	}
	c, err := conn.Consume(s)
	if err != nil {
		conn.Close()
	}
	return c, err
}

// Consume starts a consumer that takes over the connection: use it for nothing else from here on.
func (c *Conn) Consume(s Subscription) (*Consumer, error) {
	ch, err := c.Channel()
	if err != nil {
		return nil, err
	}
	consumer := &Consumer{
		Conn: c, ch: ch, arrived: make(chan *amqp.Delivery, 2*s.Prefetch), ahead: map[uint64]bool{},
		budget: newBudget(cmp.Or(s.MaxBytes, 16<<20)), roomFreed: make(chan struct{}, 1),
	}
	consumer.room.Store(int64(s.Prefetch))
	prefetcher := newPrefetcher(consumer, s)
	if err := prefetcher.start(); err != nil {
		return nil, err
	}
	c.sock.budget.Store(consumer.budget)
	go func() { c.end(prefetcher.run()) }()
	return consumer, nil
}

// receive empties the library's buffer, which has no bound, so that the budget sees all that is held.
// It returns the stream offset that follows the last delivery, or 0 if there is none.
func (c *Consumer) receive(deliveries <-chan amqp.Delivery) (nextOffset int64) {
	for d := range deliveries {
		if offset, ok := d.Headers[StreamOffset].(int64); ok {
			nextOffset = offset + 1
		}
		c.budget.charge(&d)
		select {
		case c.arrived <- &d:
		case <-c.Done():
		}
	}
	return nextOffset
}

// holdAcks makes Ack wait until resume is called.
func (c *Consumer) holdAcks() (resume func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

// Subscriptions is the most consumers that the broker may count for this one. A subscription that
// was replaced to change the prefetch lasts until its deliveries are acknowledged.
func (c *Consumer) Subscriptions() int { return c.budget.subscriptions() }

func (c *Consumer) awaitRoom(ctx context.Context) error {
	for c.room.Load() <= 0 {
		select {
		case <-c.roomFreed:
		case <-c.Done():
			return c.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Next waits for a delivery, and returns it with those that are already there,
// up to limit of them and about 1 MiB. The end of ctx leaves the consumer open for acks.
func (c *Consumer) Next(ctx context.Context, limit int) ([]*amqp.Delivery, error) {
	if err := cmp.Or(ctx.Err(), c.Err()); err != nil {
		return nil, err
	}
	if err := c.awaitRoom(ctx); err != nil {
		return nil, err
	}
	select {
	case d := <-c.arrived:
		limit = min(limit, int(c.room.Load()))
		batch, size := []*amqp.Delivery{d}, len(d.Body)
		for len(batch) < limit && size < batchBytes && len(c.arrived) > 0 {
			d = <-c.arrived
			batch, size = append(batch, d), size+len(d.Body)
		}
		c.room.Add(-int64(len(batch)))
		return batch, nil
	case <-c.Done():
		return nil, c.Err()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Ack lets go of deliveries, in any order. Call it only once the next hop has confirmed them.
func (c *Consumer) Ack(deliveries ...*amqp.Delivery) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range deliveries {
		c.ahead[d.DeliveryTag] = true
	}
	c.budget.release(deliveries)
	c.room.Add(int64(len(deliveries)))
	wake(c.roomFreed)
	for c.ahead[c.acked+1] {
		c.acked++
		delete(c.ahead, c.acked)
	}
	c.sock.cork()
	defer c.sock.uncork()
	var upTo uint64 // One multiple ack covers those with nothing unacknowledged before them.
	for _, d := range deliveries {
		if d.DeliveryTag <= c.acked {
			upTo = max(upTo, d.DeliveryTag)
		} else if err := c.ch.Ack(d.DeliveryTag, false); err != nil {
			return cmp.Or(c.Err(), err)
		}
	}
	if upTo == 0 {
		return nil
	}
	if err := c.ch.Ack(upTo, true); err != nil {
		return cmp.Or(c.Err(), err)
	}
	return nil
}
