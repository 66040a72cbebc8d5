package journal

import "context"

// Each shows visit the entries from a start on, until it returns false or an error, or ctx ends.
func (j Journal) Each(ctx context.Context, from Start, visit func(*Entry) (more bool, err error)) error {
	r, err := j.Read(ctx, from)
	if err != nil {
		return err
	}
	defer r.Close()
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
