package broker

import (
	"context"
	"sync/atomic"
)

// A budget bounds the bytes that a consumer holds. RabbitMQ counts prefetch in
// messages only, so the socket stops reading instead.
type budget struct {
	limit int64
	held  atomic.Int64
	freed chan struct{}
}

func newBudget(limit int) *budget {
	return &budget{limit: int64(limit), freed: make(chan struct{}, 1)}
}

func (b *budget) add(bytes int) {
	b.held.Add(int64(bytes))
	if bytes < 0 {
		select {
		case b.freed <- struct{}{}:
		default:
		}
	}
}

func (b *budget) waitForRoom(ctx context.Context) {
	for b.held.Load() >= b.limit && ctx.Err() == nil {
		select {
		case <-b.freed:
		case <-ctx.Done():
		}
	}
}
