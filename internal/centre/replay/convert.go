package replay

import (
	"context"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/dispatch"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/rabbit/record"
)

// PositionKind is the kind of record in which the first release kept the position of a subscriber that was behind.
// Nothing writes one now.
const PositionKind = "behind"

// A position says that a subscriber has all that it was owed up to an entry.
type position struct {
	After journal.Position `json:"after"`
	// Parts are the reports that it has of later entries, by their IDs.
	Parts map[string]journal.Subset `json:"parts,omitempty"`
	// Since is set for one that started from a past time. It was owed all that its filter matches from then on.
	Since time.Time `json:"since,omitzero"`
}

// passed reports whether an entry is at or before the position. A power cut gives offsets to later entries again.
func (at position) passed(e *journal.Entry) bool {
	return at.After.ID != "" && e.Offset <= at.After.Offset && e.Time.Before(at.After.Time.Add(disorder))
}

// convert moves what the first release owed a subscriber into its overflow, and then deletes the position.
func (p *Replayer) convert(ctx context.Context, s *dispatch.Subscriber) error {
	name := s.Route().Name
	at, behind, err := stored[position](p.Records, PositionKind, name)
	if err != nil || !behind {
		return err
	}
	live, err := s.AwaitLive(ctx)
	if err != nil {
		return err
	}
	owed := func(e *journal.Entry, route *routing.Route, place int, r *envelope.Report) bool {
		switch {
		case at.passed(e) || at.Parts[e.ID].Has(place):
			return false
		case at.Since.IsZero():
			return e.Owed[name].Has(place)
		}
		return !e.Time.Before(at.Since) && e.Time.Before(live) && wants(route, e, r)
	}
	left := period{From: at.After.Time}
	if err := p.give(ctx, s, left, owed, func(time.Time) error { return nil }); err != nil {
		return err
	}
	oldest, err := p.Journal.First(ctx, journal.Oldest())
	if err != nil {
		return err
	}
	if at.After.ID != "" && oldest.Offset > at.After.Offset+1 {
		why := "the journal no longer holds what it was owed from " + at.After.Time.Format(time.RFC3339) + " on"
		if err := p.NoteGap(name, why); err != nil {
			return err
		}
	}
	if !at.Since.IsZero() {
		if err := record.Save(p.Records, StartedKind, name, at.Since); err != nil {
			return err
		}
	}
	p.Log.Info().Msgf("what %s was owed from the journal is now in its overflow", name)
	return p.Records.Delete(PositionKind, name)
}
