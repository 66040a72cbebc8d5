package journal

import (
	"context"
	"time"
)

// Each shows visit the entries from a start on, until it returns false or an error, or ctx ends.
func (j Journal) Each(ctx context.Context, from Start, visit func(*Entry) (more bool, err error)) error {
	r, err := j.Read(ctx, from)
	if err != nil {
		return err
	}
	defer r.Close()
	return r.each(ctx, visit)
}

// Since shows visit the entries from about a time to the journal's present end, which it returns.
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
	return end, r.each(ctx, func(e *Entry) (bool, error) {
		if e.Offset >= end.Offset {
			return false, nil
		}
		return true, visit(e)
	})
}

func (r *Reader) each(ctx context.Context, visit func(*Entry) (more bool, err error)) error {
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
	msgs, err := j.messages(entries)
	if err != nil {
		return err
	}
	return j.Endpoint.Send(ctx, msgs...)
}
