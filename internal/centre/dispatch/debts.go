package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/record"
)

// BehindKind is the kind of record that holds a position, under the subscription's name.
const BehindKind = "behind"

// A position says that a subscriber has all that it is owed up to an entry.
type position struct {
	After journal.Position `json:"after"`
	// Parts are the reports that it has of later entries, by their IDs.
	Parts map[string]journal.Subset `json:"parts,omitempty"`
	// Since is set for a subscriber that starts from a past time: it is owed all that its filter matches from then on.
	Since time.Time `json:"since,omitzero"`
}

// Behind returns, for each subscriber that is behind, the time up to which it has its reports.
func Behind(records []record.Record) (map[string]time.Time, error) {
	positions, err := record.Decode[position](records, BehindKind)
	times := map[string]time.Time{}
	for name, p := range positions {
		times[name] = p.After.Time
	}
	return times, err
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

// resume takes over the debts of earlier sessions, which all stand before the marker.
func (d *debts) resume(records []record.Record, marker string) error {
	positions, err := record.Decode[position](records, BehindKind)
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, from := range positions {
		d.newest[name] = debt{entry: marker}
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

// addPast makes a subscriber owed the journal since a past time, unless it is behind already. No batch may be under way.
func (d *debts) addPast(ctx context.Context, subscription string, since time.Time) (added bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, behind := d.newest[subscription]; behind {
		return false, nil
	}
	from := position{After: journal.Position{Time: since}, Since: since}
	end, err := d.journal.Mark(ctx)
	if err == nil {
		err = d.save(subscription, from)
	}
	if err != nil {
		return false, err
	}
	d.newest[subscription] = debt{entry: end.ID}
	d.catchUp(subscription, from)
	return true, nil
}

func (d *debts) note(subscription string, b *batch) {
	if b.number > d.newest[subscription].batch {
		d.newest[subscription] = debt{batch: b.number, entry: b.entry.ID}
	}
}

func (d *debts) save(subscription string, p position) error {
	return record.Save(d.store, BehindKind, subscription, p)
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
	err := d.store.Delete(BehindKind, subscription)
	if err == nil {
		delete(d.newest, subscription)
	}
	return err
}
