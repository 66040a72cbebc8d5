package overflow

import (
	"math"
	"sync"
)

// leastBundle is what a bundle of unknown size counts. It is low: a guess must never be the reason to skip a report.
const leastBundle = 300

// A Budget is the room that all of a server's overflows share. It counts what this server adds and takes, so it needs
// no management API. A [Meter] corrects it with the broker's figures while those can be had.
type Budget struct {
	limit int64

	mu    sync.Mutex
	held  map[string]int64 // bytes, by queue
	total int64
	// ofPieces names the queues that hold pieces.
	ofPieces map[string]bool
	// diskLimit is the total at which the broker's disk would come near its own limit.
	diskLimit int64
}

// NewBudget returns a budget of so many bytes.
func NewBudget(limit int64) *Budget {
	return &Budget{limit: limit, held: map[string]int64{}, ofPieces: map[string]bool{}, diskLimit: math.MaxInt64}
}

// HasRoom reports whether the overflows may take more.
func (b *Budget) HasRoom() bool {
	_, room := b.usage()
	return room > 0
}

func (b *Budget) usage() (used, room int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total, min(b.limit, b.diskLimit) - b.total
}

func (b *Budget) size(queue string) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held[queue]
}

func (b *Budget) change(queue string, to func(held int64) int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.set(queue, to(b.held[queue]))
}

func (b *Budget) set(queue string, bytes int64) {
	bytes = max(bytes, 0)
	b.total += bytes - b.held[queue]
	b.held[queue] = bytes
	if bytes == 0 {
		delete(b.held, queue)
	}
}

func (b *Budget) add(queue string, bytes int) {
	b.change(queue, func(held int64) int64 { return held + int64(bytes) })
}

func (b *Budget) empty(queue string) {
	b.change(queue, func(int64) int64 { return 0 })
}

func (b *Budget) atLeast(queue string, bundles int) {
	b.change(queue, func(held int64) int64 { return max(held, int64(bundles)*leastBundle) })
}

// correct takes the sizes of all overflow queues that exist, and the disk's room. Where the broker has no figure for a
// queue, the size is nil and the count stays.
func (b *Budget) correct(sizes map[string]*int64, diskRoom int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for queue := range b.held {
		if _, exists := sizes[queue]; !exists {
			b.set(queue, 0)
		}
	}
	for queue, size := range sizes {
		if size != nil {
			b.set(queue, *size)
		}
	}
	b.diskLimit = b.total + min(diskRoom, math.MaxInt64-b.total)
}
