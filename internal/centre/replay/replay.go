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
	"github.com/metrelay/metrelay/internal/centre/large"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/program/alarm"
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
	// Parking is the uplink's, if that carries the pieces of large files.
	Parking *overflow.Overflow
	Alarms  *alarm.Set
	Log     zerolog.Logger

	replaying sync.Mutex
	// subscribers holds each *dispatch.Subscriber by its name, while this server is active.
	subscribers sync.Map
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

// asked reports whether a report is in the period or is wanted. A wanted one is noted as held, even if a filter
// then leaves it out.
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

func (s *selection) pick(e *journal.Entry) []*envelope.Report {
	if e.Fetched && s.Upstream {
		return nil
	}
	picked, err := pick(e, func(_ int, r *envelope.Report) bool { return s.takes(r, e.Time) })
	if err != nil {
		s.unreadable++
		s.replayer.Log.Error().Msgf("%v; the replay leaves it out", err)
	}
	return picked
}

// pick returns the delivered reports of an entry whose headers pass a test. It unpacks the bodies only if any does.
// A large file has none.
func pick(e *journal.Entry, takes func(place int, headers *envelope.Report) bool) (picked []*envelope.Report, _ error) {
	if !e.Kind.Passed() {
		return nil, nil
	}
	headers, _, err := e.Headers()
	var whole []*envelope.Report
	if e.Kind == journal.Large {
		whole = headers
	}
	for place := 0; err == nil && place < len(headers); place++ {
		if !takes(place, headers[place]) {
			continue
		}
		if whole == nil {
			whole, err = e.Reports()
		}
		if err == nil {
			picked = append(picked, whole[place])
		}
	}
	return picked, err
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
		Form:    string(out.form),
		From:    r.From,
		To:      r.To,
		NotHeld: []api.Gap{},
	}
	began := time.Now()
	err = p.sendSelected(ctx, s, out, &result)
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
	return result, p.endSkipped(out.subscription, r, result, began)
}

// sendSelected reads the journal to its end, and counts in result what becomes of the selected reports.
func (p *Replayer) sendSelected(ctx context.Context, s *selection, out *target, result *api.Replayed) error {
	send := func(reports []*envelope.Report) error {
		if s.DryRun {
			return nil
		}
		return out.send(ctx, reports)
	}
	gathered := gatherer{send: func(reports []*envelope.Report) error {
		err := send(reports)
		if err == nil {
			result.Sent += len(reports)
		}
		return err
	}}
	_, err := p.Journal.Since(ctx, s.From.Add(-lookBack), func(e *journal.Entry) (err error) {
		switch reports := out.wished(s.pick(e)); {
		case e.Kind != journal.Large || len(reports) == 0:
			_, err = gathered.add(reports)
		case !out.takesLarge:
			result.TooLarge++
		default:
			if err = p.sendPieces(ctx, e, send); errors.Is(err, large.ErrGone) {
				result.PiecesGone++
				return nil
			}
			if err == nil {
				result.Sent++
			}
		}
		return err
	})
	return cmp.Or(err, gathered.flush())
}

// endSkipped ends the alarm for a subscriber's skipped reports, if a replay has sent them all.
func (p *Replayer) endSkipped(subscription string, r api.Replay, result api.Replayed, began time.Time) error {
	skipped, found, err := stored[overflow.Skipped](p.Records, overflow.SkippedKind, subscription)
	if err != nil || !found {
		return err
	}
	narrowed := r.DryRun || r.Wanted != nil || r.By == "observation" || len(r.Stations)+len(r.Codes)+len(r.Filter) > 0
	covered := !r.From.After(skipped.From) && !r.To.Before(skipped.To) && !began.Before(skipped.To)
	if narrowed || !covered || result.HeldSince.After(skipped.From) || result.Unreadable+result.PiecesGone > 0 {
		return nil
	}
	return p.Records.Delete(overflow.SkippedKind, subscription)
}
