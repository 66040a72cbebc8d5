package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/journal"
	"github.com/metrelay/metrelay/internal/ledger"
	"github.com/metrelay/metrelay/internal/match"
	"github.com/metrelay/metrelay/internal/when"
)

// lookBack is how long before a period the journal is read: a broker's clock may be behind, and a station's ahead.
const lookBack = time.Hour

// A Replay asks for journalled reports again. It has a period or Wanted, and a Queue or Upstream.
type Replay struct {
	From time.Time `json:"-"`
	To   time.Time `json:"-"`
	// By is "arrival" or "observation", or empty for reports with either time in the period.
	By     string `json:"by,omitempty"`
	Wanted []Gap  `json:"wanted,omitzero"`

	Stations []string `json:"stations,omitempty"`
	Codes    []string `json:"codes,omitempty"`
	Filter   string   `json:"filter,omitempty"`

	// Queue may also be a subscription's name.
	Queue    string        `json:"queue,omitempty"`
	Form     envelope.Form `json:"form,omitempty"`
	Upstream bool          `json:"upstream,omitempty"`
	DryRun   bool          `json:"dry_run,omitempty"`
}

// Replayed is what a replay did.
type Replayed struct {
	// Sent reports are in the queue, confirmed by the broker.
	Sent  int           `json:"sent"`
	Queue string        `json:"queue"`
	Form  envelope.Form `json:"form"`
	// From and To are the period as it was understood.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// NotHeld are the wanted reports that the journal lacks, and OtherCentres counts those of other provinces.
	NotHeld      []Gap `json:"not_held"`
	OtherCentres int   `json:"other_centres,omitempty"`
	// HeldSince is set if the journal has lost entries that the replay might have needed.
	HeldSince time.Time `json:"held_since,omitzero"`
}

type slotKey struct {
	station, code string
	time          int64
}

// A selection decides which reports a replay takes.
type selection struct {
	Replay
	topic   *Topic
	filters []*match.Filter
	found   map[slotKey]bool // for each wanted report
}

func (t *Topic) newSelection(r Replay, subscribed string) (*selection, error) {
	s := &selection{Replay: r, topic: t}
	for _, source := range []string{r.Filter, subscribed} {
		f, err := match.Parse(source)
		if err == nil {
			err = f.CheckColumns(t.Roll.List().Columns())
		}
		if err != nil {
			return nil, err
		}
		s.filters = append(s.filters, f)
	}
	switch {
	case r.By != "" && r.By != "arrival" && r.By != "observation":
		return nil, fmt.Errorf("a period goes by arrival or observation, not by %q", r.By)
	case r.Wanted == nil && (r.From.IsZero() || !r.From.Before(r.To)):
		return nil, errors.New("give a period whose start is before its end, or a list of wanted reports")
	case r.Wanted != nil:
		s.found, s.From = map[slotKey]bool{}, time.Now()
		for _, gap := range r.Wanted {
			if s.found[gap.key()] = false; gap.Time.Before(s.From) {
				s.From = gap.Time
			}
		}
	}
	return s, nil
}

func (g Gap) key() slotKey { return slotKey{g.Station, g.Code, g.Time.Unix()} }

func (s *selection) takes(r *envelope.Report, arrived time.Time) bool {
	observed, _ := envelope.ParseTime(r.OTime) // None is in no period.
	switch {
	case len(s.Stations) > 0 && !slices.Contains(s.Stations, r.Source()), len(s.Codes) > 0 && !slices.Contains(s.Codes, r.Code):
		return false
	case slices.ContainsFunc(s.filters, func(f *match.Filter) bool { return !f.Matches(r, s.topic.Roll.Lookup) }):
		return false
	case s.found == nil:
		period := when.Span{Start: s.From, End: s.To}
		return s.By != "observation" && period.Holds(arrived) || s.By != "arrival" && period.Holds(observed)
	}
	if slot, answers := ledger.Slot(s.topic.Ledger.Catalog.Lookup(r.Code), observed, r.Station == ""); answers {
		observed = slot
	}
	key := slotKey{r.Source(), r.Code, observed.Unix()}
	_, wanted := s.found[key]
	if wanted {
		s.found[key] = true
	}
	return wanted
}

// pick unpacks an entry's bodies only if it takes a report.
func (s *selection) pick(e *journal.Entry) (picked []*envelope.Report, err error) {
	if e.Kind != journal.Delivered || e.Fetched && s.Upstream {
		return nil, nil
	}
	headers, _, err := e.Headers()
	var whole []*envelope.Report
	for i := 0; err == nil && i < len(headers); i++ {
		if !s.takes(headers[i], e.Time) {
			continue
		}
		if whole == nil {
			whole, err = e.Reports()
		}
		if err == nil {
			picked = append(picked, whole[i])
		}
	}
	return picked, err
}

// Replay sends journalled reports again, and returns once the broker has confirmed them all.
func (t *Topic) Replay(ctx context.Context, r Replay) (Replayed, error) {
	out, err := t.newOutlet(r)
	if err != nil {
		return Replayed{}, Invalid(err)
	}
	s, err := t.newSelection(r, out.filter)
	if err != nil {
		return Replayed{}, Invalid(err)
	}
	t.replaying.Lock()
	defer t.replaying.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := out.open(ctx, t.Ledger.Journal.Endpoint); err != nil {
		return Replayed{}, err
	}
	result := Replayed{Queue: cmp.Or(out.queue, out.exchange), Form: out.form, From: r.From, To: r.To, NotHeld: []Gap{}}
	oldest, err := t.readSince(ctx, s.From.Add(-lookBack), func(e *journal.Entry) error {
		reports, err := s.pick(e)
		if err == nil && !r.DryRun {
			err = out.send(ctx, reports)
		}
		if err == nil {
			result.Sent += len(reports)
		}
		return err
	})
	if err != nil {
		return result, fmt.Errorf("the replay stopped after %d reports: %w", result.Sent, err)
	}
	if oldest.Offset > 0 && oldest.Time.After(s.From) {
		result.HeldSince = oldest.Time
	}
	for _, gap := range r.Wanted {
		switch {
		case s.found[gap.key()]:
		case t.Centre != "" && gap.Centre != "" && gap.Centre != t.Centre:
			result.OtherCentres++
		default:
			result.NotHeld = append(result.NotHeld, gap)
		}
	}
	return result, nil
}

// readSince shows visit the entries from a time to the journal's present end, and returns the oldest that the journal holds.
func (t *Topic) readSince(ctx context.Context, from time.Time, visit func(*journal.Entry) error) (oldest journal.Position, err error) {
	j := t.Ledger.Journal
	reader, err := j.Read(ctx, journal.AtTime(utc(max(0, from.Unix()))))
	if err != nil {
		return oldest, err
	}
	defer reader.Close()
	end, err := j.Mark(ctx) // Written after the reader is open, so that it comes whatever the broker's clock says.
	if err != nil {
		return oldest, err
	}
	first, err := j.First(ctx, journal.Oldest())
	for err == nil {
		var entries []*journal.Entry
		entries, err = reader.Next(ctx)
		for i := 0; err == nil && i < len(entries); i++ {
			if entries[i].Offset >= end.Offset {
				return first.Position, nil
			}
			err = visit(entries[i])
		}
	}
	return oldest, err
}
