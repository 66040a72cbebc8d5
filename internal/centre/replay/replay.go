// Package replay sends the journal's reports again.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/program/when"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/match"
	"github.com/metrelay/metrelay/internal/report/stationlist"
	"github.com/metrelay/metrelay/topology"
)

// lookBack is how long before a period the journal is read: a broker's clock may be behind, and a station's ahead.
const lookBack = time.Hour

// A Replayer serves one topic, one replay at a time.
type Replayer struct {
	Names topology.Names
	// Centre is the province's own; it is empty in the national tier.
	Centre   string
	Journal  journal.Journal
	Records  *record.View
	Catalog  *catalog.Catalog
	Stations *stationlist.Source
	Log      zerolog.Logger

	replaying sync.Mutex
}

type slotKey struct {
	station, code string
	time          int64
}

// A selection decides which reports a replay takes.
type selection struct {
	api.Replay
	replayer *Replayer
	filters  []*match.Filter
	found    map[slotKey]bool // for each wanted report
	// unreadable counts the damaged entries.
	unreadable int
}

func (p *Replayer) newSelection(r api.Replay, subscribed string) (*selection, error) {
	s := &selection{Replay: r, replayer: p}
	for _, source := range []string{r.Filter, subscribed} {
		f, err := match.Parse(source)
		if err == nil {
			err = f.CheckColumns(p.Stations.List().Columns())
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
			if s.found[keyOf(gap)] = false; gap.Time.Before(s.From) {
				s.From = gap.Time
			}
		}
	}
	return s, nil
}

func keyOf(g api.Gap) slotKey { return slotKey{g.Station, g.Code, g.Time.Unix()} }

func (s *selection) takes(r *envelope.Report, arrived time.Time) bool {
	return s.asked(r, arrived) &&
		s.hasStation(r) && (len(s.Codes) == 0 || slices.Contains(s.Codes, r.Code)) &&
		!slices.ContainsFunc(s.filters, func(f *match.Filter) bool { return !f.Matches(r, s.replayer.Stations.Lookup) })
}

// station returns the station under which a report is counted.
func (s *selection) station(r *envelope.Report) string {
	return s.replayer.Stations.List().StationOf(r.Source())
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
	if slot, answers := s.replayer.Catalog.Lookup(r.Code).Answers(observed, r.Station == ""); answers {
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
		s.replayer.Log.Error().Msgf("%v; the replay leaves it out", err)
	}
	return picked
}

// Replay sends journalled reports again, and returns once the broker has confirmed them all.
func (p *Replayer) Replay(ctx context.Context, r api.Replay) (api.Replayed, error) {
	out, err := p.newTarget(r)
	if err != nil {
		return api.Replayed{}, answer.Invalid(err)
	}
	s, err := p.newSelection(r, out.filter)
	if err != nil {
		return api.Replayed{}, answer.Invalid(err)
	}
	p.replaying.Lock()
	defer p.replaying.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := out.open(ctx, p.Journal.Endpoint); err != nil {
		return api.Replayed{}, err
	}
	result := api.Replayed{
		Queue:   cmp.Or(out.queue, out.exchange),
		Form:    out.form,
		From:    r.From,
		To:      r.To,
		NotHeld: []api.Gap{},
	}
	_, err = p.Journal.Since(ctx, s.From.Add(-lookBack), func(e *journal.Entry) (err error) {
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
	oldest, err := p.Journal.First(ctx, journal.Oldest())
	if err != nil {
		return result, fmt.Errorf("after all %d reports were sent: %w", result.Sent, err)
	}
	if oldest.Offset > 0 && oldest.Time.After(s.From) {
		result.HeldSince = oldest.Time
	}
	for _, gap := range r.Wanted {
		switch {
		case s.found[keyOf(gap)]:
		case p.Centre != "" && gap.Centre != "" && gap.Centre != p.Centre:
			result.OtherCentres++
		default:
			result.NotHeld = append(result.NotHeld, gap)
		}
	}
	return result, nil
}
