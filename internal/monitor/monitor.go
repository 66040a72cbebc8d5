// Package monitor answers an operator's questions about one topic, from its ledger, its journal and the
// station list: what is missing and why, how late, and where one report went.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/text/width"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/centre/large"
	"github.com/metrelay/metrelay/internal/centre/replay"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/stationlist"
	"github.com/metrelay/metrelay/topology"
)

// A Topic monitors one topic. Its methods are safe for concurrent use.
type Topic struct {
	Names topology.Names
	// Centre is the province's own; it is empty in the national tier.
	Centre string
	// Main is set for the topic in which listed stations owe their data even before any has come.
	Main     bool
	Ledger   *ledger.Ledger
	Stations *stationlist.Source
	Replayer *replay.Replayer
	Files    *large.Tracker
	Records  *record.View
	// Active reports whether this server holds the topic's lease.
	// A standby answers questions, but raises and stores nothing.
	Active func() bool
	// Outage returns the centre's latest outage.
	Outage func() Outage
	Alarms *alarm.Set
	Log    zerolog.Logger

	rosterMu   sync.Mutex
	lastRoster *roster
	totals     totals
	queues     atomic.Pointer[Queues]
	quarantine quarantineList
}

// Run keeps the daily totals, the queues' figures and the alarms current until ctx ends.
func (t *Topic) Run(ctx context.Context) error {
	parts, ctx := errgroup.WithContext(ctx)
	for _, part := range []func(context.Context) error{
		t.keepTotals, t.watchQueues, t.watchStations, t.watchSkipped, t.watchOutages,
	} {
		parts.Go(func() error { return broker.Retry(ctx, t.Log, part) })
	}
	return parts.Wait()
}

// unlessStopped returns when read does or ctx ends. A call to the management API cannot be cut short, and must not
// delay a stop.
func unlessStopped(ctx context.Context, read func() error) error {
	done := make(chan error, 1)
	go func() { done <- read() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// longestQuery bounds the period of a question to the ledger.
const longestQuery = 32 * 24 * time.Hour

// A Query selects reports by their observation time, from From up to To. An empty field selects all.
type Query struct {
	From, To              time.Time
	Centre, Code, Station string
	// Search is words, each of which is part of a station's identifier or name.
	Search string
	// Offset and Limit select a page of the rows.
	Offset, Limit int

	// fellDue also takes earlier observations whose deadline was in the period.
	fellDue bool
	// stationsOnly leaves out the list of missing reports, and without those that have some causes.
	stationsOnly bool
	without      func(api.Cause) bool
}

func (q Query) check() error {
	switch {
	case !q.From.Before(q.To):
		return answer.Invalid(fmt.Errorf("the period from %s to %s is empty",
			q.From.Format(time.RFC3339), q.To.Format(time.RFC3339)))
	case q.To.Sub(q.From) > longestQuery:
		return answer.Invalid(errors.New("the period is longer than 32 days; rates covers longer ones"))
	}
	return nil
}

func (q Query) selects(id, name, centre string) bool {
	for word := range strings.FieldsSeq(q.Search) {
		if !strings.Contains(id, strings.ToUpper(word)) &&
			!strings.Contains(strings.ToLower(width.Fold.String(name)), strings.ToLower(word)) {
			return false
		}
	}
	return (q.Centre == "" || q.Centre == centre) && (q.Station == "" || q.Station == id)
}

func page[T any](rows []T, q Query) []T {
	rows = rows[min(q.Offset, len(rows)):]
	return append([]T{}, rows[:min(q.Limit, len(rows))]...)
}
