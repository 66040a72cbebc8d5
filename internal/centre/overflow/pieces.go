package overflow

import (
	"context"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/store"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// fewPieces is what any one taker may hold, so that one that has stopped does not stop the pieces of the others.
const fewPieces = 32 << 20

// NewWithPieces is [New], and the last of its queues is for the pieces of large files.
func NewWithPieces(budget *Budget, packing bundle.Packing, queues ...string) *Overflow {
	budget.mu.Lock()
	defer budget.mu.Unlock()
	budget.ofPieces[queues[len(queues)-1]] = true
	return New(budget, packing, queues...)
}

// HasPieceRoom reports whether the budget allows another piece. All takers' pieces together may hold no more than
// it has left, so that large files never cause a report to be skipped.
func (o *Overflow) HasPieceRoom() bool {
	_, room := o.budget.usage()
	return room > 0 && (o.budget.pieces() < room || o.budget.size(o.queues[o.Ranks()-1].name) < min(fewPieces, room))
}

// AwaitPieceRoom waits for [Overflow.HasPieceRoom], and reports false if ctx ends first.
func (o *Overflow) AwaitPieceRoom(ctx context.Context) bool { return await(ctx, o.HasPieceRoom) }

// FillPieces is [Overflow.Fill] at the last rank.
func (o *Overflow) FillPieces(ctx context.Context, to store.Store, pieces ...*envelope.Report) error {
	return o.Fill(ctx, to, o.Ranks()-1, pieces)
}

func (b *Budget) pieces() (bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for queue, held := range b.held {
		if b.ofPieces[queue] {
			bytes += held
		}
	}
	return bytes
}

func await(ctx context.Context, ready func() bool) bool {
	for !ready() {
		if !broker.Sleep(ctx, time.Second) {
			return false
		}
	}
	return true
}
