// Package ledger is a server's local index of one topic's journal. It recognises repeats, counts arrivals
// and latencies, and finds a report's entries. It is written from the journal alone, so it can always be rebuilt.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/report/catalog"
)

var errClosed = errors.New("the ledger is closed")

// Options say which journal a ledger indexes, and how.
type Options struct {
	// Dir is the ledger's own folder. Whatever is in it may be deleted.
	Dir     string
	Journal journal.Journal
	Catalog *catalog.Catalog
	// National is set in the national tier, where arrival is final.
	National bool
	// Retention is how long a report stays indexed.
	Retention time.Duration
	// Alarms, if set, has one while the disk is full.
	Alarms *alarm.Set
	Log    zerolog.Logger
}

// A Ledger is safe for concurrent use.
type Ledger struct {
	Options

	open  sync.RWMutex // held for writing only to replace the index
	index *index
}

// Open opens a ledger, or starts one where there is none or a damaged one. [Ledger.Run] fills it.
// On a full disk it knows nothing until there is room.
func Open(o Options) (*Ledger, error) {
	l := &Ledger{Options: o}
	if err := l.load(); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Ledger) load() error {
	err := l.reopen(false)
	if errors.Is(err, errDamaged) {
		return l.discard(err)
	}
	return err
}

func (l *Ledger) discard(reason error) error {
	l.Log.Warn().Str("folder", l.Dir).Msgf("%v; rebuilding it from the journal", reason)
	return l.reopen(true)
}

func (l *Ledger) reopen(fresh bool) (err error) {
	l.open.Lock()
	defer l.open.Unlock()
	if l.index != nil {
		_ = l.index.close() // What it holds is about to be deleted.
	}
	if l.index, err = openIndex(&l.Options, fresh); err != nil {
		return fmt.Errorf("the ledger in %s: %w", l.Dir, err)
	}
	return nil
}

// Close saves the ledger, so that the next start has nothing to read again. Call it after Run has returned.
func (l *Ledger) Close() error {
	l.open.Lock()
	defer l.open.Unlock()
	x := l.index
	if x == nil {
		return nil
	}
	l.index = nil
	return errors.Join(x.commit(), x.close())
}

// view lets read use the database.
func (l *Ledger) view(read func(*index) error) error {
	l.open.RLock()
	defer l.open.RUnlock()
	if l.index == nil {
		return errClosed
	}
	return read(l.index)
}

// locked lets use at what the index holds in memory. It does nothing on a closed ledger.
func (l *Ledger) locked(use func(*index)) {
	_ = l.view(func(x *index) error {
		x.mu.Lock()
		defer x.mu.Unlock()
		use(x)
		return nil
	})
}

// Seen reports whether the report, or one that it repeats, was delivered at or before
// [Ledger.Position]. In doubt, as during a rebuild, it says no. It never waits for the indexing.
func (l *Ledger) Seen(r *envelope.Report, identity [16]byte) (seen bool) {
	if !l.open.TryRLock() {
		return false
	}
	defer l.open.RUnlock()
	if l.index != nil {
		key := identityKey(make([]byte, 0, identityKeyBytes), observed(r).Unix(), identity)
		_ = l.index.get(key, func([]byte) error { seen = true; return nil })
	}
	return seen
}

// State is how far a ledger has got.
type State struct {
	// Head is the newest entry that is indexed.
	Head journal.Position `json:"head"`
	// Since is the time from which every entry is indexed.
	Since time.Time `json:"since"`
	// Whole is set when nothing passed before Since.
	Whole bool `json:"whole"`
	// Following is set while it reads the journal's end, and Rebuilding while older entries remain to be read.
	Following  bool `json:"following"`
	Rebuilding bool `json:"rebuilding"`
}

// State returns how far the ledger has got. It never waits for the indexing.
func (l *Ledger) State() State {
	s := State{Rebuilding: true} // With no index, all remains to be read.
	_ = l.view(func(x *index) error {
		s = *x.state.Load()
		s.Following = s.Following && !x.disk.full()
		return nil
	})
	if cutoff := time.Now().Add(-l.Retention); s.Since.Before(cutoff) && !s.Since.IsZero() {
		s.Since, s.Whole = cutoff, false
	}
	return s
}

// Position returns the newest entry that Seen knows of.
func (l *Ledger) Position() journal.Position { return l.State().Head }

// Warm reports whether the ledger has been level with the journal since it was opened.
func (l *Ledger) Warm() (warm bool) {
	_ = l.view(func(x *index) error {
		warm = x.warm.Load()
		return nil
	})
	return warm
}

// Wait returns once the entry at p is indexed, or ctx has ended.
func (l *Ledger) Wait(ctx context.Context, p journal.Position) error {
	for {
		var reached bool
		var err error
		l.locked(func(x *index) {
			if reached = x.verified && x.progress.Head.ID != "" && x.progress.Head.Offset >= p.Offset; reached {
				err = x.commit()
			}
		})
		if reached {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Changes returns a number that grows whenever the counts of the UTC day that holds t may have changed.
func (l *Ledger) Changes(t time.Time) (n int64) {
	l.locked(func(x *index) { n = max(x.allChanged, x.changed[floor(t.Unix(), daySeconds)]) })
	return n
}
