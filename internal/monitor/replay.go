package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/answer"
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
	// Resend makes what goes upstream pass the national centre's repeat filter.
	Resend bool `json:"resend,omitempty"`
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
	// Unreadable counts the damaged entries, whose reports are left out.
	Unreadable int `json:"unreadable,omitempty"`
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
	// unreadable counts the damaged entries.
	unreadable int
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
	return s.asked(r, arrived) &&
		s.hasStation(r) && (len(s.Codes) == 0 || slices.Contains(s.Codes, r.Code)) &&
		!slices.ContainsFunc(s.filters, func(f *match.Filter) bool { return !f.Matches(r, s.topic.Roll.Lookup) })
}

// station returns the station under which a report is counted.
func (s *selection) station(r *envelope.Report) string {
	return s.topic.Roll.List().StationOf(r.Source())
}

func (s *selection) hasStation(r *envelope.Report) bool {
	return len(s.Stations) == 0 || slices.Contains(s.Stations, r.Source()) || slices.Contains(s.Stations, s.station(r))
}

// asked reports whether a report is in the period or is wanted. A wanted one is noted as held, even if a filter then leaves it out.
func (s *selection) asked(r *envelope.Report, arrived time.Time) bool {
	observed, _ := envelope.ParseTime(r.OTime) // None is in no period.
	if s.found == nil {
		period := when.Span{Start: s.From, End: s.To}
		return s.By != "observation" && period.Holds(arrived) || s.By != "arrival" && period.Holds(observed)
	}
	if slot, answers := ledger.Slot(s.topic.Ledger.Catalog.Lookup(r.Code), observed, r.Station == ""); answers {
		observed = slot
	}
	key := slotKey{s.station(r), r.Code, observed.Unix()}
	_, wanted := s.found[key]
	if wanted {
		s.found[key] = true
	}
	return wanted
}

// pick unpacks an entry's bodies only if it takes a report.
func (s *selection) pick(e *journal.Entry) (picked []*envelope.Report) {
	if e.Kind != journal.Delivered || e.Fetched && s.Upstream {
		return nil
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
	if err != nil {
		s.unreadable++
		s.topic.Log.Error().Msgf("%v; the replay leaves it out", err)
	}
	return picked
}

// Replay sends journalled reports again, and returns once the broker has confirmed them all.
func (t *Topic) Replay(ctx context.Context, r Replay) (Replayed, error) {
	out, err := t.newOutlet(r)
	if err != nil {
		return Replayed{}, answer.Invalid(err)
	}
	s, err := t.newSelection(r, out.filter)
	if err != nil {
		return Replayed{}, answer.Invalid(err)
	}
	t.replaying.Lock()
	defer t.replaying.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := out.open(ctx, t.Ledger.Journal.Endpoint); err != nil {
		return Replayed{}, err
	}
	result := Replayed{Queue: cmp.Or(out.queue, out.exchange), Form: out.form, From: r.From, To: r.To, NotHeld: []Gap{}}
	_, err = t.Ledger.Journal.Since(ctx, s.From.Add(-lookBack), func(e *journal.Entry) (err error) {
		reports := s.pick(e)
		if !r.DryRun {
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
	result.Unreadable = s.unreadable
	oldest, err := t.Ledger.Journal.First(ctx, journal.Oldest())
	if err != nil {
		return result, fmt.Errorf("after all %d reports were sent: %w", result.Sent, err)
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
