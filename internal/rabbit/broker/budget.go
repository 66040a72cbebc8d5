package broker

import (
	"context"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// A budget bounds the bytes that a consumer holds. RabbitMQ counts prefetch in
// messages only, so the socket stops reading instead.
type budget struct {
	freed chan struct{}

	mu      sync.Mutex
	room    int
	charged map[uint64]int
}

func newBudget(limit int) *budget {
	return &budget{room: limit, charged: map[uint64]int{}, freed: make(chan struct{}, 1)}
}

func (b *budget) charge(d *amqp.Delivery) {
	size := len(d.Body) + envelope.HeaderBytes(d.Headers)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.room, b.charged[d.DeliveryTag] = b.room-size, size
}

func (b *budget) release(deliveries []*amqp.Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range deliveries {
		b.room += b.charged[d.DeliveryTag]
		delete(b.charged, d.DeliveryTag)
	}
	select {
	case b.freed <- struct{}{}:
	default:
	}
}

func (b *budget) spent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.room <= 0
}

func (b *budget) waitForRoom(ctx context.Context) {
	for b.spent() && ctx.Err() == nil {
		select {
		case <-b.freed:
		case <-ctx.Done():
		}
	}
}
