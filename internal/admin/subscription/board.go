package subscription

import (
	"context"
	_ "embed" // For the page's script.
	"slices"
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

// Script is the page of subscriptions.
//
//go:embed page.js
var Script string

const (
	// surveyWait is how long a request waits for a new survey before it takes the last one.
	surveyWait = 150 * time.Millisecond
	// A survey serves for surveyRest and for ten times what it took, so that an open page costs a tenth of a core at
	// most.
	surveyRest  = 2 * time.Second
	surveyLimit = 5 * time.Minute
	// columnsEvery is how soon a new column of the station list can be used in a filter.
	columnsEvery = 2 * time.Second
)

// A Board answers a server's page and API for one topic.
type Board struct {
	Office
	Records  *record.View
	Stations func() *stationlist.List

	mu      sync.Mutex
	survey  *Survey
	err     error
	reading chan struct{} // closed when the newest survey is done
	due     time.Time     // of the next
}

// Subscriptions returns the subscriptions, with their tallies of the last hour where a survey has them.
func (b *Board) Subscriptions(ctx context.Context) ([]Status, error) {
	list, err := b.List(ctx)
	if err == nil {
		err = b.CountPassedOver(ctx, list)
	}
	if survey, _ := b.recent(); survey != nil { // The list is of use without it.
		survey.Annotate(list)
	}
	return list, err
}

// Published returns the registry of the last hour. Only the first request waits for the journal to be read.
func (b *Board) Published(ctx context.Context) (*Survey, error) {
	for {
		if survey, err := b.recent(); survey != nil || err != nil {
			return survey, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
}

func (b *Board) recent() (*Survey, error) {
	b.mu.Lock()
	if time.Since(b.due) > time.Minute { // Nobody has looked for a while, and it is not of the last hour any more.
		b.survey, b.err = nil, nil
	}
	if time.Now().After(b.due) {
		b.reading, b.due = make(chan struct{}), time.Now().Add(2*surveyLimit)
		go b.read(b.reading)
	}
	reading := b.reading
	b.mu.Unlock()
	select {
	case <-reading:
	case <-time.After(surveyWait):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.survey, b.err
}

func (b *Board) read(done chan<- struct{}) {
	defer close(done)
	ctx, cancel := context.WithTimeout(context.Background(), surveyLimit)
	defer cancel()
	start := time.Now()
	var survey *Survey
	list, err := b.recorded()
	if err == nil {
		survey, err = b.Survey(ctx, start.Add(-time.Hour), list, b.Stations())
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.survey, b.err, b.due = survey, err, time.Now().Add(surveyRest); err == nil {
		b.due = b.due.Add(10 * time.Since(start))
	}
}

// PublishColumns keeps a record of the station list's columns until ctx ends, so that metctl can check a filter
// where the list is not. It is one session for [broker.Retry].
func (b *Board) PublishColumns(ctx context.Context) error {
	for wait := time.Duration(0); broker.Sleep(ctx, wait); wait = columnsEvery {
		stored, err := record.Decode[[]string](b.Records.Records(), columnsKind)
		if err != nil {
			return err
		}
		columns := b.Stations().Columns()
		if slices.Equal(columns, stored[columnsName]) {
			continue
		}
		err = record.Save(b.Records, columnsKind, columnsName, columns)
		if err != nil {
			return err
		}
	}
	return nil
}
