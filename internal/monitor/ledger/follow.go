package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// newestEntries are read before a new ledger lets Wait return, so that the repeats of a crash are known.
	newestEntries = 100
	commitPeriod  = 200 * time.Millisecond
	prunePeriod   = 10 * time.Minute
)

// Run follows the journal until ctx ends. A ledger that turns out to be damaged, deleted
// or out of step with the journal is rebuilt meanwhile.
func (l *Ledger) Run(ctx context.Context) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if l.Alarms != nil {
		watching.Go(func() { l.watchDisk(ctx) })
	}
	return broker.Retry(ctx, l.Log, func(ctx context.Context) error {
		if err := l.awaitDisk(ctx); err != nil {
			return err
		}
		end, err := l.resume(ctx)
		if err != nil {
			return err
		}
		x := l.index // Only this goroutine replaces it.
		defer l.locked(func(x *index) { x.verified, x.following = false, false; x.announce() })
		parts, ctx := errgroup.WithContext(ctx)
		parts.Go(func() error { return x.follow(ctx, end) })
		parts.Go(func() error { return x.rebuild(ctx) })
		parts.Go(func() error { return x.maintain(ctx) })
		return parts.Wait()
	})
}

// awaitDisk returns once the index is on a disk that has room.
func (l *Ledger) awaitDisk(ctx context.Context) error {
	x := l.index // Only this goroutine replaces it.
	if x != nil && !x.placeholder {
		return x.disk.awaitRoom(ctx)
	}
	for errors.Is(checkRoom(l.Dir), errDiskFull) {
		if !broker.Sleep(ctx, roomPeriod) {
			return ctx.Err()
		}
	}
	return l.load()
}

// resume leaves an index that agrees with the journal, and returns the journal's end.
func (l *Ledger) resume(ctx context.Context) (end journal.Position, err error) {
	if end, err = l.Journal.Mark(ctx); err != nil {
		return end, err
	}
	var head journal.Position
	l.locked(func(x *index) { head = x.progress.Head })
	fault := l.view(func(x *index) error { return x.check() })
	if fault == nil && head.ID != "" {
		if err := l.Journal.Check(ctx, head, end); errors.Is(err, journal.ErrGone) {
			fault = errors.New("the ledger is out of step with the journal")
		} else if err != nil {
			return end, err
		}
	}
	if fault != nil {
		err = l.discard(fault)
	}
	if err == nil && l.index.placeholder {
		return end, fmt.Errorf("the ledger in %s: %w", l.Dir, errDiskFull)
	}
	l.locked(func(x *index) { x.verified = true })
	return end, err
}

// follow indexes the entries after Head, as they come.
func (x *index) follow(ctx context.Context, end journal.Position) error {
	p := x.snapshot()
	next := p.Head.Offset + 1
	if p.Head.ID == "" {
		next = max(0, end.Offset-newestEntries)
	}
	clocks := x.agents
	if p.Head.ID == "" && next > 0 {
		if _, err := x.recall(ctx, next, clocks); err != nil {
			return err
		}
	}
	return x.options.Journal.Each(ctx, journal.AtOffset(next), func(e *journal.Entry) (bool, error) {
		if e.ID == "" { // Another program's message.
			next++
			return true, nil
		}
		lost, err := x.options.Journal.Dropped(ctx, next, e.Offset)
		if err != nil {
			return false, err
		}
		return true, x.apply(ctx, e, clocks, func(p *progress, traffic *Tick) {
			if p.Head.ID != "" && lost {
				x.options.Log.Warn().
					Msgf("the journal dropped its entries %d to %d before the ledger had read them; "+
						"counts start again from here", next, e.Offset-1)
			}
			if p.Head.ID == "" || lost {
				p.Low, p.Since, p.Done, p.PartNext = e.Offset, e.Time, e.Offset == 0 || lost, 0
			}
			p.Head, next = e.Position, e.Offset+1
			if x.following = e.Offset >= end.Offset; x.following {
				x.total.Add(traffic)
				x.warm.Store(true)
			}
		})
	})
}

// apply records an entry, and with it the progress that advance makes.
func (x *index) apply(ctx context.Context, e *journal.Entry, clocks agents, advance func(*progress, *Tick)) error {
	if err := x.disk.awaitRoom(ctx); err != nil {
		return err
	}
	reports, _, err := e.Headers()
	if err != nil { // It will read no better next time.
		x.options.Log.Error().Msgf("%v; the ledger leaves it out", err)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	traffic, err := x.record(e, reports, clocks)
	if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	advance(&x.progress, traffic)
	if x.pending.size >= commitEvery {
		return x.commit()
	}
	return nil
}

func (x *index) snapshot() progress {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.progress
}

func (x *index) update(change func(*progress) error) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if err := change(&x.progress); err != nil {
		return err
	}
	return x.commit()
}

// maintain commits on a quiet journal, prunes, and watches for damage.
func (x *index) maintain(ctx context.Context) error {
	var pruned time.Time
	for broker.Sleep(ctx, commitPeriod) {
		if err := x.disk.awaitRoom(ctx); err != nil {
			return err
		}
		err := x.update(func(*progress) error {
			if time.Since(pruned) < prunePeriod {
				return nil
			}
			pruned = time.Now()
			return x.prune(pruned.Add(-x.options.Retention))
		})
		if err := cmp.Or(x.check(), err); err != nil {
			return err
		}
	}
	return nil
}
