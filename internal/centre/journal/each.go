package journal

import (
	"cmp"
	"context"
	"time"
)

// Each shows visit the entries from a start on, until it returns false or an error, or ctx ends.
// If all else goes well but entries were dropped on the way, the error is a [Gap].
func (j Journal) Each(ctx context.Context, from Start, visit func(*Entry) (more bool, err error)) error {
	r, err := j.Read(ctx, from)
	if err != nil {
		return err
	}
	defer r.Close()
	err = r.Each(ctx, visit)
	return cmp.Or(err, r.missed())
}

// Since shows visit the entries from about a time to the journal's present end, which it returns.
// If all else goes well but entries were dropped on the way, the error is a [Gap].
func (j Journal) Since(ctx context.Context, from time.Time, visit func(*Entry) error) (end Position, err error) {
	r, err := j.Read(ctx, AtTime(time.Unix(max(0, from.Unix()), 0)))
	if err != nil {
		return end, err
	}
	defer r.Close()
	// The marker is written after the reader is open, so that it comes whatever the broker's clock says.
	if end, err = j.Mark(ctx); err != nil {
		return end, err
	}
	err = r.Each(ctx, func(e *Entry) (bool, error) {
		if e.Offset >= end.Offset {
			return false, nil
		}
		return true, visit(e)
	})
	return end, cmp.Or(err, r.missed())
}

// missed returns one [Gap] that spans all that the reader has met, or nil.
func (r *Reader) missed() error {
	if len(r.gaps) == 0 {
		return nil
	}
	return Gap{After: r.gaps[0].After, Before: r.gaps[len(r.gaps)-1].Before}
}

// Each shows visit the reader's entries, until it returns false or an error, or ctx ends.
func (r *Reader) Each(ctx context.Context, visit func(*Entry) (more bool, err error)) error {
	for {
		entries, err := r.Next(ctx)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if more, err := visit(e); !more || err != nil {
				return err
			}
		}
	}
}

// Write appends entries over a connection of its own, and returns once the journal has them.
func (j Journal) Write(ctx context.Context, entries ...*Entry) error {
	msgs, err := Messages(j.Stream, entries...)
	if err != nil {
		return err
	}
	return j.Endpoint.Send(ctx, msgs...)
}
