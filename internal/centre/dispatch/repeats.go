package dispatch

import "sync"

// generation is far more reports than the ledger lags behind dispatch.
const generation = 100_000

type (
	identity   = [16]byte
	pipelineID uint32
)

// repeats knows how far the last reports have come, since the ledger may not have indexed them yet.
type repeats struct {
	mu         sync.Mutex
	young, old map[identity]progress
	pipelines  pipelineID
}

type progress struct {
	pipeline pipelineID
	// copiedUnder is the version of the table by which all its copies were made, or 0.
	copiedUnder uint32
	journalled  bool
}

// A finding is what claim knows of a report.
type finding int

const (
	fresh finding = iota
	copied
	repeat
)

func newRepeats() *repeats {
	return &repeats{young: map[identity]progress{}, old: map[identity]progress{}}
}

func (r *repeats) newPipeline() pipelineID {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pipelines++
	return r.pipelines
}

// claim notes that a pipeline has taken a report. One that is under way in the same pipeline is a repeat, since its
// ack will follow that of the first. One that is under way in another is not: that pipeline may yet fail.
func (r *repeats) claim(id identity, by pipelineID, table uint32) finding {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.get(id)
	if known.journalled || known.pipeline == by {
		return repeat
	}
	known.pipeline = by
	r.set(id, known)
	if known.copiedUnder == table {
		return copied
	}
	return fresh
}

func (r *repeats) knows(id identity) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.get(id) != progress{}
}

// note records that a batch's reports have all their copies, and whether the journal has them too.
func (r *repeats) note(b *batch, journalled bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range b.about {
		known := r.get(report.identity)
		known.copiedUnder, known.journalled = b.table.version, known.journalled || journalled
		r.set(report.identity, known)
	}
}

func (r *repeats) get(id identity) progress {
	if known, ok := r.young[id]; ok {
		return known
	}
	return r.old[id]
}

func (r *repeats) set(id identity, p progress) {
	if len(r.young) == generation {
		clear(r.old)
		r.young, r.old = r.old, r.young
	}
	r.young[id] = p
}
