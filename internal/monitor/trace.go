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
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/program/when"
)

// traceEntries bounds the journal entries that one trace reads.
const traceEntries = 24

// A Trace is what the journal holds of some reports.
type Trace struct {
	Reports []*Traced `json:"reports"`
	// Older counts the entries that were left unread, and Gone those that the journal no longer holds.
	Older int `json:"older"`
	Gone  int `json:"gone"`
}

// Traced is one report and what happened to it.
type Traced struct {
	Topic  string            `json:"topic"`
	Header envelope.Header   `json:"header"`
	Extra  map[string]string `json:"extra,omitempty"`
	Key    string            `json:"key"`
	Size   int               `json:"size"`
	Events []Event           `json:"events"`
}

// An Event is one of a report's entries in the journal. That of a delivery holds the body.
type Event struct {
	Kind   journal.Kind `json:"kind"`
	Time   time.Time    `json:"time"`
	Offset int64        `json:"offset"`
	Reason string       `json:"reason,omitempty"`
}

// Trace finds reports by UUID, by file name, or by a station and a time, which is read in zone.
func (t *Topic) Trace(ctx context.Context, id string, zone *time.Location) (Trace, error) {
	offsets, wanted, err := t.search(strings.TrimSpace(id), zone)
	if err != nil {
		return Trace{}, err
	}
	trace := Trace{Reports: []*Traced{}, Older: max(0, len(offsets)-traceEntries)}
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
		for i, r := range reports {
			if wanted(&r.Header, "") {
				trace.add(t.Names.Topic, r, sizes[i], Event{Kind: e.Kind, Time: e.Time, Offset: e.Offset})
			}
		}
		for _, rejected := range e.Rejections {
			if wanted(&rejected.Header, rejected.ID) {
				r := &envelope.Report{Header: rejected.Header, Key: rejected.Key}
				trace.add(
					t.Names.Topic,
					r,
					0,
					Event{Kind: e.Kind, Time: e.Time, Offset: e.Offset, Reason: rejected.Reason},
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

func (t *Trace) add(topic string, r *envelope.Report, size int, e Event) {
	i := slices.IndexFunc(t.Reports, func(known *Traced) bool { return known.Header.UUID == r.UUID && r.UUID != "" })
	if i < 0 {
		i, t.Reports = len(
			t.Reports,
		), append(
			t.Reports,
			&Traced{Topic: topic, Header: r.Header, Key: r.Key, Extra: texts(r.Extra)},
		)
	}
	traced := t.Reports[i]
	if e.Kind == journal.Delivered {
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

// Report returns a report, whole, from the entry that its delivery's [Event] names.
func (t *Topic) Report(ctx context.Context, offset int64, uuid string) (*envelope.Report, error) {
	e, err := t.entry(ctx, offset)
	if err != nil {
		return nil, err
	}
	reports, err := e.Reports()
	for _, r := range reports {
		if r.UUID == uuid {
			return r, nil
		}
	}
	return nil, cmp.Or(err, answer.NotFound(fmt.Errorf("the entry %d holds no report %q", offset, uuid)))
}
