package dispatch

import (
	"context"
	"sync"

	"github.com/metrelay/metrelay/internal/journal"
	"github.com/metrelay/metrelay/internal/record"
)

// behindKind is the kind of record that holds a position, under the subscription's name.
const behindKind = "behind"

// A position says that a subscriber has all that it is owed up to an entry.
type position struct {
	After journal.Position `json:"after"`
	// PartOf is a later entry of which it has the reports in Part.
	PartOf string         `json:"part_of,omitempty"`
	Part   journal.Subset `json:"part,omitempty"`
}

// debts knows which subscribers are behind. While one is, all its reports go by
// way of the journal, which keeps their order.
type debts struct {
	journal journal.Journal
	store   record.Store
	catchUp func(subscription string, from position)

	mu     sync.Mutex
	newest map[string]debt
}

// A debt is the newest entry that owes a subscriber anything. Once it is paid, all are.
type debt struct {
	batch int
	entry string
}

func newDebts(j journal.Journal, store record.Store, catchUp func(string, position)) *debts {
	return &debts{journal: j, store: store, catchUp: catchUp, newest: map[string]debt{}}
}

// resume takes over the debts of earlier sessions, which all stand before end.
func (d *debts) resume(end journal.Position) error {
	positions, err := record.Load[position](d.store, behindKind)
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, from := range positions {
		d.newest[name] = debt{entry: end.ID}
		d.catchUp(name, from)
	}
	return err
}

// addIfBehind notes that b owes a subscriber, if that one is behind already.
func (d *debts) addIfBehind(subscription string, b *batch) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, behind := d.newest[subscription]
	if behind {
		d.note(subscription, b)
	}
	return behind
}

// add notes that b owes a subscriber. When it returns, a position before b's entry is stored durably.
func (d *debts) add(ctx context.Context, subscription string, b *batch) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, behind := d.newest[subscription]; !behind {
		end, err := d.journal.Mark(ctx)
		if err != nil {
			return err
		}
		if err := d.save(subscription, position{After: end}); err != nil {
			return err
		}
		d.catchUp(subscription, position{After: end})
	}
	d.note(subscription, b)
	return nil
}

func (d *debts) note(subscription string, b *batch) {
	if b.number > d.newest[subscription].batch {
		d.newest[subscription] = debt{batch: b.number, entry: b.entry.ID}
	}
}

func (d *debts) save(subscription string, p position) error {
	return record.Save(d.store, behindKind, subscription, p)
}

// paid ends a subscriber's debts if an entry is the newest that owed it.
func (d *debts) paid(subscription, entry string) (all bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.newest[subscription].entry != entry {
		return false, nil
	}
	return true, d.end(subscription)
}

// forgive ends the debts of a subscription that was removed.
func (d *debts) forgive(subscription string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.end(subscription)
}

func (d *debts) end(subscription string) error {
	err := d.store.Delete(behindKind, subscription)
	if err == nil {
		delete(d.newest, subscription)
	}
	return err
}
