package journal

import (
	"context"
	"fmt"
	"time"
)

// A Gap is entries that the journal's retention deleted before an open reader came to them. The broker
// passes over them without a word. As an error it says that all else was read.
type Gap struct {
	// After is the last entry that was read before the gap, and Before is the first one after it.
	After, Before Position
}

func (g Gap) Error() string {
	return fmt.Sprintf("the journal dropped what arrived between %s and %s before it was read; "+
		"read faster, or raise journal_size or journal_age", g.After.Time.UTC().Format(time.RFC3339),
		g.Before.Time.UTC().Format(time.RFC3339))
}

// GapBefore returns the gap, if there is one, just before an entry that this reader gave out.
func (r *Reader) GapBefore(e *Entry) (Gap, bool) {
	for _, gap := range r.gaps {
		if gap.Before.Offset == e.Offset {
			return gap, true
		}
	}
	return Gap{}, false
}

// noteGap compares an entry's offset with that of the one before.
func (r *Reader) noteGap(ctx context.Context, e *Entry) error {
	previous := r.last
	r.last = new(e.Position)
	if previous == nil {
		return nil
	}
	// The end of ctx must not lose the entries that were already taken. The question has a time limit of its own.
	dropped, err := r.journal.Dropped(context.WithoutCancel(ctx), previous.Offset+1, e.Offset)
	if err != nil {
		// The cause is not wrapped, since callers take a deadline for a quiet journal and read on.
		return fmt.Errorf("the offsets of the journal jumped, and its oldest entry cannot be read: %s", err.Error())
	}
	if dropped {
		r.gaps = append(r.gaps, Gap{After: *previous, Before: e.Position})
	}
	return nil
}

// Dropped reports whether a reader that expected one offset got a later one because the journal has given up
// entries. A jump alone proves nothing: the broker takes an offset for itself at the start of each segment.
func (j Journal) Dropped(ctx context.Context, expected, got int64) (bool, error) {
	if got <= expected {
		return false, nil
	}
	oldest, err := j.First(ctx, Oldest())
	if err != nil {
		return false, err
	}
	return oldest.Offset > expected, nil
}
