package replay

import (
	"context"
	"time"

	"github.com/metrelay/metrelay/internal/centre/journal"
)

// A gapWatch raises a subscriber's alarm as soon as a reading is found to have missed entries. The end of the
// reading is too late for that: it may fail first, and the next one starts further on.
type gapWatch struct {
	journal journal.Journal
	// owedFrom is the time from which the journal must still hold all entries. Zero asks for nothing.
	owedFrom time.Time
	raise    func(why string) error
	last     *journal.Position
}

// see must be shown each entry of one reading.
func (w *gapWatch) see(ctx context.Context, e *journal.Entry) error {
	previous := w.last
	w.last = new(e.Position)
	if previous == nil {
		return w.checkStart(ctx)
	}
	dropped, err := w.journal.Dropped(ctx, previous.Offset+1, e.Offset)
	if dropped {
		return w.raise(journal.Gap{After: *previous, Before: e.Position}.Error())
	}
	return err
}

// checkStart finds what was dropped before the reader was open.
func (w *gapWatch) checkStart(ctx context.Context) error {
	if w.owedFrom.IsZero() {
		return nil
	}
	oldest, err := w.journal.First(ctx, journal.Oldest())
	if err != nil {
		return err
	}
	if oldest.Offset > 0 && oldest.Time.After(w.owedFrom) {
		return w.raise(journal.Gap{After: journal.Position{Time: w.owedFrom}, Before: oldest.Position}.Error())
	}
	return nil
}
