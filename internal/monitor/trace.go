package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/program/when"
)

// traceEntries bounds the journal entries that one trace reads.
const traceEntries = 24

// Trace finds reports by UUID, by file name, or by a station and a time, which is read in zone.
func (t *Topic) Trace(ctx context.Context, id string, zone *time.Location) (api.Trace, error) {
	offsets, wanted, err := t.search(strings.TrimSpace(id), zone)
	if err != nil {
		return api.Trace{}, err
	}
	trace := api.Trace{Reports: []*api.Traced{}, Older: max(0, len(offsets)-traceEntries)}
	entries := make([]*journal.Entry, len(offsets)-trace.Older)
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(6)
	for i, offset := range offsets[trace.Older:] {
		reads.Go(func() (err error) {
			if entries[i], err = t.entry(ctx, offset); answer.IsNotFound(err) {
				return nil
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return trace, err
	}
	for _, e := range entries {
		if e == nil {
			trace.Gone++
			continue
		}
		reports, sizes, err := e.Headers()
		if err != nil {
			return trace, err
		}
		if e.Kind == journal.Large {
			e.Kind = journal.Delivered
		}
		for i, r := range reports {
			if wanted(&r.Header, "") {
				addEvent(&trace, t.Names.Topic, r, sizes[i],
					api.Event{Kind: string(e.Kind), Time: e.Time, Offset: e.Offset})
			}
		}
		for _, rejected := range e.Rejections {
			if wanted(&rejected.Header, rejected.ID) {
				r := &envelope.Report{Header: rejected.Header, Key: rejected.Key}
				addEvent(&trace,
					t.Names.Topic,
					r,
					0,
					api.Event{Kind: string(e.Kind), Time: e.Time, Offset: e.Offset, Reason: rejected.Reason},
				)
			}
		}
	}
	return trace, nil
}

func (t *Topic) search(
	id string,
	zone *time.Location,
) (offsets []int64, wanted func(h *envelope.Header, rejection string) bool, err error) {
	if id == "" {
		return nil, nil, answer.Invalid(errors.New("give a UUID, a file name, or a station and a time"))
	}
	offsets, err = t.Ledger.Find(ledger.NameTerm(id), 0)
	station, rest, parted := strings.Cut(strings.NewReplacer("@", " ", "\u3000", " ").Replace(id), " ")
	if len(offsets) > 0 || err != nil || !parted {
		return offsets, func(h *envelope.Header, rejection string) bool {
			return strings.EqualFold(h.UUID, id) || strings.EqualFold(h.FileName, id) || rejection == id
		}, err
	}
	span, err := when.Parse(rest, time.Now().In(zone))
	if err != nil {
		return nil, nil, answer.NotFound(fmt.Errorf("no report has that name, and %w", err))
	} else if span.End.Sub(span.Start) > when.Day {
		return nil, nil, answer.Invalid(errors.New("a station's reports are traced for at most a day at a time"))
	}
	for at := span.Start; at.Before(span.End); at = at.Add(time.Hour) {
		more, err := t.Ledger.Find(ledger.SourceTerm(station, at), int((span.End.Sub(at)-1)/time.Minute))
		if err != nil {
			return nil, nil, err
		}
		offsets = append(offsets, more...)
	}
	slices.Sort(offsets)
	return slices.Compact(offsets), func(h *envelope.Header, _ string) bool {
		observed, _ := envelope.ParseTime(h.OTime) // None is in no span.
		return strings.EqualFold(h.Source(), station) && span.Holds(observed)
	}, nil
}

func addEvent(t *api.Trace, topic string, r *envelope.Report, size int64, e api.Event) {
	i := slices.IndexFunc(t.Reports, func(known *api.Traced) bool {
		return known.Header.UUID == r.UUID && r.UUID != ""
	})
	if i < 0 {
		i = len(t.Reports)
		first := &api.Traced{Topic: topic, Header: r.Header, Key: r.Key, Extra: texts(r.Extra)}
		t.Reports = append(t.Reports, first)
	}
	traced := t.Reports[i]
	if e.Kind == string(journal.Delivered) {
		traced.Header, traced.Extra = r.Header, texts(r.Extra)
	}
	traced.Size, traced.Events = cmp.Or(traced.Size, size), append(traced.Events, e)
}

func texts(extra amqp.Table) map[string]string {
	result := map[string]string{}
	for name, value := range extra {
		result[name] = fmt.Sprint(value)
	}
	return result
}

func (t *Topic) entry(ctx context.Context, offset int64) (*journal.Entry, error) {
	gone := answer.NotFound(fmt.Errorf("the journal does not hold the entry %d", offset))
	if offset < 0 || offset > t.Ledger.Position().Offset {
		return nil, gone
	}
	e, err := t.Ledger.Journal.First(ctx, journal.AtOffset(offset))
	if err == nil && e.Offset != offset {
		return nil, gone
	}
	return e, err
}
