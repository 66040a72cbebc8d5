package broker

import (
	"context"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// fewestHeld is the least that a consumer may hold whatever their size, so that a warning can pass a radar file.
const fewestHeld = 2

// A budget counts the deliveries that a consumer holds, and bounds their bytes. RabbitMQ counts
// prefetch in messages only, so the socket stops reading when the budget is spent.
type budget struct {
	limit int
	// freed wakes the socket, and charged wakes the goroutine that sizes the prefetch.
	freed, charged chan struct{}

	mu    sync.Mutex
	held  map[uint64]charge // by delivery tag
	bytes int
	// Subscriptions are numbered. perSubscription counts the deliveries held from each that has any.
	subscription    int
	perSubscription map[int]int
	sample          sample
}

type charge struct{ bytes, subscription int }

// A sample is the deliveries since the prefetch was last considered.
type sample struct{ count, bytes int }

func newBudget(limit int) *budget {
	return &budget{
		limit: limit, held: map[uint64]charge{}, perSubscription: map[int]int{},
		freed: make(chan struct{}, 1), charged: make(chan struct{}, 1),
	}
}

func wake(waiter chan struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

func (b *budget) charge(d *amqp.Delivery) {
	size := len(d.Body) + envelope.HeaderBytes(d.Headers)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held[d.DeliveryTag] = charge{bytes: size, subscription: b.subscription}
	b.bytes += size
	b.perSubscription[b.subscription]++
	b.sample.count++
	b.sample.bytes += size
	wake(b.charged)
}

func (b *budget) release(deliveries []*amqp.Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range deliveries {
		c, held := b.held[d.DeliveryTag]
		if !held {
			continue
		}
		delete(b.held, d.DeliveryTag)
		b.bytes -= c.bytes
		b.perSubscription[c.subscription]--
		if b.perSubscription[c.subscription] == 0 {
			delete(b.perSubscription, c.subscription)
		}
	}
	wake(b.freed)
}

func (b *budget) startSubscription() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.subscription++
	b.sample = sample{}
}

// heldOfSubscription counts the deliveries that are held from the present subscription.
func (b *budget) heldOfSubscription() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.perSubscription[b.subscription]
}

// subscriptions counts the present one, and the earlier ones from which deliveries are held.
func (b *budget) subscriptions() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.perSubscription[b.subscription] > 0 {
		return len(b.perSubscription)
	}
	return len(b.perSubscription) + 1
}

// largest is the size of the largest delivery that is held.
func (b *budget) largest() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	largest := 0
	for _, c := range b.held {
		largest = max(largest, c.bytes)
	}
	return largest
}

// takeMean returns the mean size of the sample and starts another, once it has count deliveries.
func (b *budget) takeMean(count int) (size int, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sample.count < count {
		return 0, false
	}
	size = b.sample.bytes / b.sample.count
	b.sample = sample{}
	return size, true
}

func (b *budget) spent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes >= b.limit && len(b.held) >= fewestHeld
}

func (b *budget) waitForRoom(ctx context.Context) {
	for b.spent() && ctx.Err() == nil {
		select {
		case <-b.freed:
		case <-ctx.Done():
		}
	}
}
