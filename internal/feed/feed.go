// Package feed serves a topic's reports over HTTP, to consumers that have no AMQP client. It reads the journal and
// keeps nothing: the consumer holds its own place as a cursor, which any server of the tier takes.
package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/journal"
	"github.com/metrelay/metrelay/internal/match"
	"github.com/metrelay/metrelay/internal/stations"
	"github.com/metrelay/metrelay/internal/when"
)

const (
	// maxReaders bounds the requests under way, each of which holds a connection to the broker.
	maxReaders = 256
	// probeAfter is how long a cursor's own entry may take to come before the journal's end is marked.
	probeAfter = 2 * time.Second
)

// A Feed is one topic's reports.
type Feed struct {
	journal  journal.Journal
	stations func() *stations.List
	readers  chan struct{}
}

// New returns the feed of a journal. list gives the station list, for filters.
func New(j journal.Journal, list func() *stations.List) *Feed {
	return &Feed{journal: j, stations: list, readers: make(chan struct{}, maxReaders)}
}

// A Report is a report as JSON. Its body is in base64.
type Report struct {
	envelope.Header
	Key   string     `json:"key"`
	Extra amqp.Table `json:"extra,omitempty"`
	Body  []byte     `json:"body"`
}

// A refusal is an error that has its own HTTP status. Any other is the broker's, and may pass.
type refusal struct {
	status int
	error
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return refusal{http.StatusBadRequest, err}
}

// A reading is one request's way through the journal.
type reading struct {
	reader *journal.Reader
	filter *match.Filter
	list   *stations.List
	since  time.Time
	// at is after the last report that was shown or passed over.
	at cursor
	// passed is when the newest entry that was read was written.
	passed  time.Time
	pending []*journal.Entry
}

// serve opens a reading, and answers with any error that comes before use has written.
func (f *Feed) serve(w http.ResponseWriter, request *http.Request, use func(*reading) error) {
	var err error
	select {
	case f.readers <- struct{}{}:
		defer func() { <-f.readers }()
		ctx, closeReader := context.WithCancel(request.Context())
		defer closeReader()
		var r *reading
		if r, err = f.open(ctx, request); err == nil {
			err = use(r)
		}
	default:
		err = fmt.Errorf("%d consumers are reading already, which is the limit; try again", maxReaders)
	}
	if err != nil {
		refused, _ := errors.AsType[refusal](err)
		writeJSON(w, cmp.Or(refused.status, http.StatusServiceUnavailable), map[string]string{"error": err.Error()})
	}
}

func (f *Feed) open(ctx context.Context, request *http.Request) (r *reading, err error) {
	query, err := url.ParseQuery(request.URL.RawQuery)
	if err != nil {
		return nil, invalid(fmt.Errorf("the query must be percent-encoded: %w", err))
	}
	for name := range query { // A misspelt "cursor" would skip reports unnoticed.
		if known := []string{"topic", "filter", "cursor", "from", "limit", "wait"}; !slices.Contains(known, name) {
			return nil, invalid(fmt.Errorf("unknown parameter %.40q; there are %s", name, strings.Join(known, ", ")))
		}
	}
	r = &reading{list: f.stations()}
	if r.filter, err = match.Parse(query.Get("filter")); err == nil {
		err = r.filter.CheckColumns(r.list.Columns())
	}
	if err != nil {
		return nil, invalid(err)
	}
	// A browser that resumes repeats its first address, and adds the header.
	if text := cmp.Or(request.Header.Get("Last-Event-ID"), query.Get("cursor")); text != "" {
		if r.at, err = parseCursor(text); err != nil {
			return nil, invalid(err)
		}
		return r, f.resume(ctx, r)
	}
	start := journal.Now()
	if text := query.Get("from"); text != "" {
		span, err := when.Parse(text, time.Now().UTC())
		if err == nil && span.Start.After(time.Now()) {
			err = fmt.Errorf("from=%s is in the future; times are UTC unless they end in BJT or an offset", text)
		}
		if err != nil {
			return nil, invalid(err)
		}
		start, r.since = journal.AtTime(span.Start.Add(-time.Minute)), span.Start
	}
	return r, f.begin(ctx, r, start)
}

// begin finds the first entry, so that even an empty answer has a cursor. The marker makes sure that there is one.
func (f *Feed) begin(ctx context.Context, r *reading, start journal.Start) (err error) {
	if r.reader, err = f.journal.Read(ctx, start); err != nil {
		return err
	}
	end, err := f.journal.Mark(ctx)
	for err == nil && len(r.pending) == 0 {
		r.pending, err = r.reader.Next(ctx)
		for len(r.pending) > 0 && r.pending[0].Time.Before(r.since) && r.pending[0].Offset < end.Offset {
			r.pending = r.pending[1:]
		}
	}
	if err == nil {
		r.at = cursor{entry: r.pending[0].Position}
	}
	return err
}

// resume reads the cursor's own entry again, which proves that nothing after it has been lost.
func (f *Feed) resume(ctx context.Context, r *reading) (err error) {
	if r.reader, err = f.journal.Read(ctx, journal.AtOffset(r.at.entry.Offset)); err != nil {
		return err
	}
	soon, cancel := context.WithTimeout(ctx, probeAfter)
	defer cancel()
	if r.pending, err = r.reader.Next(soon); errors.Is(err, context.DeadlineExceeded) { // The broker is slow, or the offset is past the end.
		var end journal.Position
		if end, err = f.journal.Mark(ctx); err == nil && end.Offset >= r.at.entry.Offset {
			r.pending, err = r.reader.Next(ctx)
		}
	}
	if err != nil {
		return err
	}
	if len(r.pending) == 0 || r.pending[0].ID != r.at.entry.ID {
		return refusal{http.StatusGone, errors.New("the journal no longer holds the cursor's place, so reports may have been missed; " +
			"start again without it, and with from= a little before the last report that you have")}
	}
	return nil
}

// next waits for entries until ctx ends, and shows their reports while show wants more. It reports whether show did.
func (r *reading) next(ctx context.Context, show func(Report) (more bool)) (more bool, err error) {
	if len(r.pending) == 0 {
		if r.pending, err = r.reader.Next(ctx); err != nil {
			return true, err
		}
	}
	for ; len(r.pending) > 0; r.pending = r.pending[1:] {
		e := r.pending[0]
		if e.ID != r.at.entry.ID {
			r.at = cursor{entry: e.Position}
		}
		if r.passed = e.Time; r.at.taken == whole {
			continue
		}
		reports, err := e.Reports()
		if err != nil {
			return false, err
		}
		for r.at.taken < len(reports) {
			report := reports[r.at.taken]
			r.at.taken++
			if r.filter.Matches(report, r.list.Attribute) && !show(Report{report.Header, report.Key, report.Extra, report.Body}) {
				return false, nil
			}
		}
		r.at.taken = whole
	}
	return true, nil
}
