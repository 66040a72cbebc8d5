package monitor

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/program/when"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

const (
	// totalsKind is the kind of the entries in the stream of totals, which is laid out as a journal.
	totalsKind journal.Kind = "totals"
	totalsKept              = 400 * when.Day
	// totalsPeriod is how often finished days are looked at, and storePeriod how often one that keeps changing is
	// stored again.
	totalsPeriod = 2 * time.Second
	storePeriod  = 10 * time.Minute
)

// totals are the days in the stream, and those counted from the ledger.
type totals struct {
	// loaded is set once the stream has been read to its end.
	loaded  atomic.Bool
	mu      sync.Mutex
	stored  map[int64]*day
	counted map[int64]counted
}

type counted struct {
	*day
	basis
}

// basis is all that a day's counts depend on.
type basis struct {
	changes, from int64
	list          *stationlist.List
	reachesBack   bool
	// minute moves while deadlines of the day are still passing.
	minute int64
	// until is the head's time while the ledger is not at the journal's end.
	until int64
}

// day returns the best totals of a day: the ledger's, unless the stored ones cover more of it.
// fresh is set if they should be stored.
func (t *Topic) day(start time.Time) (best *day, fresh bool, err error) {
	t.totals.mu.Lock()
	defer t.totals.mu.Unlock()
	stored, state, end := t.totals.stored[start.Unix()], t.Ledger.State(), start.Add(when.Day)
	reach := state.Since
	if state.Whole {
		reach = reach.Add(-reachBack * time.Second)
	}
	b := basis{
		changes: t.Ledger.Changes(start),
		from:    min(max(start.Unix(), state.Since.Unix()), end.Unix()),
		list:    t.Stations.List(),
	}
	if state.Since.IsZero() || !end.After(reach) ||
		stored != nil && (stored.from < b.from || state.Rebuilding || !state.Following) {
		return stored, false, nil
	}
	b.reachesBack = state.Whole && start.Before(state.Since)
	if time.Since(end) < t.longestDeadline()+time.Minute {
		b.minute = time.Now().Add(-time.Second).Unix() / 60
	}
	if !state.Following {
		b.until = state.Head.Time.Unix()
	}
	c := t.totals.counted[start.Unix()]
	if c.basis != b {
		if c.day, err = t.countDay(start, b.from); err != nil {
			return nil, false, err
		}
		if c.basis = b; t.totals.counted == nil {
			t.totals.counted = map[int64]counted{}
		}
		t.totals.counted[start.Unix()] = c
	}
	if c.day == nil {
		return stored, false, nil
	}
	same := stored != nil && bytes.Equal(stored.names, c.names) && bytes.Equal(stored.counts, c.counts)
	return c.day, !same && state.Following && !state.Rebuilding, nil
}

func (t *Topic) longestDeadline() (longest time.Duration) {
	for _, o := range t.roster().codes {
		if len(o.duties) > 0 {
			longest = max(longest, o.Deadline)
		}
	}
	return longest
}

// keepTotals reads the stream of totals and, once it knows what is there, adds to it.
func (t *Topic) keepTotals(ctx context.Context) error {
	stream := journal.Journal{Endpoint: t.Ledger.Journal.Endpoint, Stream: t.Names.Totals}
	end, err := stream.Mark(ctx)
	if err != nil {
		return err
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error {
		return stream.Each(ctx, journal.Oldest(), func(e *journal.Entry) (bool, error) {
			if e.ID == end.ID {
				t.totals.loaded.Store(true)
				parts.Go(func() error { return t.storeTotals(ctx, stream) })
			}
			return true, t.learn(e)
		})
	})
	return parts.Wait()
}

func (t *Topic) learn(e *journal.Entry) error {
	if e.Kind != totalsKind {
		return nil
	}
	d, err := decodeDay(e.Bundle)
	if errors.Is(err, errBadDay) {
		t.Log.Error().Msgf("entry %d of %s is left out: %v", e.Offset, t.Names.Totals, err)
		return nil
	} else if err != nil {
		return err
	}
	t.totals.mu.Lock()
	defer t.totals.mu.Unlock()
	if t.totals.stored == nil {
		t.totals.stored = map[int64]*day{}
	}
	t.totals.stored[d.start] = d
	maps.DeleteFunc(t.totals.stored, func(start int64, _ *day) bool { return time.Since(utc(start)) > totalsKept })
	maps.DeleteFunc(t.totals.counted, func(start int64, _ counted) bool {
		return time.Since(utc(start)) > t.Ledger.Retention+when.Day
	})
	return nil
}

// storeTotals stores each finished day, and again when late reports or a new list have changed it.
func (t *Topic) storeTotals(ctx context.Context, stream journal.Journal) error {
	looked := map[int64]time.Time{}
	for ; ctx.Err() == nil; broker.Sleep(ctx, totalsPeriod) {
		today := time.Now().UTC().Truncate(when.Day)
		maps.DeleteFunc(looked, func(_ int64, at time.Time) bool { return time.Since(at) > storePeriod })
		for start := today.Add(-when.Day); today.Sub(start) <= t.Ledger.Retention; start = start.Add(-when.Day) {
			if _, lately := looked[start.Unix()]; lately {
				continue
			}
			d, fresh, err := t.day(start)
			if fresh && t.Active() {
				looked[start.Unix()], err = time.Now(), store(ctx, stream, d)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func store(ctx context.Context, stream journal.Journal, d *day) error {
	e := journal.NewEntry(totalsKind)
	e.Bundle = d.encode()
	return stream.Write(ctx, e)
}
