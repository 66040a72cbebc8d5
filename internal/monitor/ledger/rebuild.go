package ledger

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// firstPart is the length, in entries, of the first part that a rebuild reads. Each next one is twice as long.
	firstPart  = 500
	recallWait = 5 * time.Second
)

// rebuild indexes the entries before Low. A stream is read forwards only, so it goes back part by part.
func (x *index) rebuild(ctx context.Context) error {
	for length := int64(firstPart); ; {
		switch p := x.snapshot(); {
		case p.Done:
			return nil
		case p.Head.ID == "": // follow has yet to set Low.
			if !broker.Sleep(ctx, 10*time.Millisecond) {
				return nil
			}
		default:
			if err := x.readPart(ctx, p, length); err != nil {
				return err
			}
			length *= 2
		}
	}
}

func (x *index) readPart(ctx context.Context, before progress, length int64) error {
	next := before.PartNext
	if next == 0 {
		next = max(0, before.Low-length)
	}
	clocks := agents{}
	first, err := x.recall(ctx, next, clocks)
	if err != nil {
		return err
	}
	// Where the journal no longer holds what was asked for, it starts with this part.
	last, err := x.options.Journal.Dropped(ctx, next, first.Offset)
	if err != nil {
		return err
	}
	start := first
	if before.PartNext > 0 && !last {
		start = before.PartStart
	}
	part := part{start: start, last: last, end: before.Low}
	if first.Offset < before.Low {
		err = x.indexPart(ctx, &part, first.Offset, clocks)
	}
	if err != nil {
		return err
	}
	return x.update(func(p *progress) error {
		if part.start.Offset < p.Low && p.Low == before.Low {
			p.Low, p.Since = part.start.Offset, cmp.Or(part.start.Time, p.Since)
		}
		p.PartNext, p.Done = 0, p.Done || part.last || p.Low == 0 || time.Since(p.Since) > x.options.Retention
		x.pending.size++
		return nil
	})
}

// A part is the entries from start up to the offset end. It is the last if the journal holds none before it.
type part struct {
	start journal.Position
	end   int64
	last  bool
}

// indexPart reads a part from an offset on. After a gap the part starts anew, so that the gap is not counted as known.
func (x *index) indexPart(ctx context.Context, part *part, from int64, clocks agents) error {
	err := x.options.Journal.Each(ctx, journal.AtOffset(from), func(e *journal.Entry) (bool, error) {
		dropped, err := x.options.Journal.Dropped(ctx, from, e.Offset)
		if err != nil {
			return false, err
		}
		if dropped {
			part.start, part.last = e.Position, true
		}
		from = e.Offset + 1
		if e.Offset >= part.end {
			return false, nil
		}
		return true, x.apply(ctx, e, clocks, func(p *progress, _ *Tick) { p.PartStart, p.PartNext = part.start, from })
	})
	if errors.As(err, new(journal.Gap)) { // The part has been cut to what follows it.
		return nil
	}
	return err
}

// recall returns the first entry at or after an offset, and lets clocks hear the heartbeats just before it. Reports
// are then judged by the same clock errors wherever the reading starts.
func (x *index) recall(ctx context.Context, offset int64, clocks agents) (journal.Position, error) {
	first, err := x.options.Journal.First(ctx, journal.AtOffset(offset))
	if err != nil {
		return journal.Position{}, err
	}
	if x.options.National || first.Offset == 0 { // Heartbeats end in the province.
		return first.Position, nil
	}
	// Where the broker's clock is far behind, no entry is that late. Clock errors are not worth waiting for.
	ctx, cancel := context.WithTimeout(ctx, recallWait)
	defer cancel()
	_ = x.options.Journal.Each(ctx, journal.AtTime(first.Time.Add(-memory)), func(e *journal.Entry) (bool, error) {
		x.mu.Lock()
		defer x.mu.Unlock()
		for i := 0; e.Offset < first.Offset && i < len(e.Heartbeats); i++ {
			clocks.hear(e.Heartbeats[i], e.Time)
		}
		return e.Offset < first.Offset, nil
	})
	return first.Position, nil
}
