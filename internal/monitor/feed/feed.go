// Package feed serves a topic's reports over HTTP, to consumers that have no AMQP client. It reads the journal and
// keeps nothing: the consumer holds its own place as a cursor, which any server of the tier takes.
package feed

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/program/when"
	"github.com/metrelay/metrelay/internal/report/match"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

// maxReaders bounds the requests under way, each of which holds a connection to the broker.
const maxReaders = 256

// A Feed is one topic's reports.
type Feed struct {
	journal  journal.Journal
	stations func() *stationlist.List
	readers  chan struct{}
}

// New returns the feed of a journal. list gives the station list, for filters.
func New(j journal.Journal, list func() *stationlist.List) *Feed {
	return &Feed{journal: j, stations: list, readers: make(chan struct{}, maxReaders)}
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
		answer.Error(w, err)
	}
}

func (f *Feed) open(ctx context.Context, request *http.Request) (r *reading, err error) {
	query, err := answer.Parameters(request, "topic", "filter", "cursor", "from", "limit", "wait")
	if err != nil {
		return nil, err
	}
	r = &reading{list: f.stations()}
	if r.filter, err = match.Parse(query.Get("filter")); err == nil {
		err = r.filter.CheckColumns(r.list.Columns())
	}
	if err != nil {
		return nil, answer.Invalid(err)
	}
	// A browser that resumes repeats its first address, and adds the header.
	if text := cmp.Or(request.Header.Get("Last-Event-ID"), query.Get("cursor")); text != "" {
		if r.at, err = parseCursor(text); err != nil {
			return nil, answer.Invalid(err)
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
			return nil, answer.Invalid(err)
		}
		start, r.since = journal.AtTime(span.Start.Add(-time.Minute)), span.Start
	}
	return r, f.begin(ctx, r, start)
}
