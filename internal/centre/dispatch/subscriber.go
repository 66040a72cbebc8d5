package dispatch

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/centre/store"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/topology"
)

// The ranks of a subscriber's overflow, in the order of [topology.Names.Overflow].
const (
	rankUrgent = iota
	rankOthers
	rankUnfiltered
	rankPieces
	ranks
)

// A Subscriber is what dispatch knows of one subscription, from when it first sees it until it is removed.
type Subscriber struct {
	dispatcher *Dispatcher
	name       string
	overflow   *overflow.Overflow
	// liveSince is the time of the first batch that could be routed to it.
	liveSince time.Time
	stop      context.CancelFunc

	route   atomic.Pointer[routing.Route]
	removed atomic.Bool
	// refusing sends new reports to the overflow untried. A refusal sets it, and the drain ends it.
	refusing                atomic.Bool
	sentDirect, bytesDirect atomic.Int64
	// dropped counts what a best-effort subscriber has not taken since it last took anything.
	dropped atomic.Int64
}

// Route returns the subscription as it is now.
func (s *Subscriber) Route() *routing.Route { return s.route.Load() }

// AwaitLive returns the time from which the subscriber gets reports as they pass, once the journal has all
// earlier ones.
func (s *Subscriber) AwaitLive(ctx context.Context) (time.Time, error) {
	for s.dispatcher.subscribers.underWayBefore(s.liveSince) {
		if !broker.Sleep(ctx, 10*time.Millisecond) {
			return time.Time{}, ctx.Err()
		}
	}
	return s.liveSince, nil
}

// Give returns nil once the subscriber's overflow has stored past reports, or past pieces. It waits for room.
func (s *Subscriber) Give(ctx context.Context, client broker.Client, reports []*envelope.Report) error {
	if len(reports) == 0 {
		return nil
	}
	rank, await := rankOthers, s.overflow.AwaitSpare
	if reports[0].IsPiece() {
		rank, await = rankPieces, s.overflow.AwaitPieceRoom
	}
	if !await(ctx) {
		return ctx.Err()
	}
	return s.overflow.Fill(ctx, s.dispatcher.store(client), rank, reports)
}

func (s *Subscriber) noteDirect(reports []*envelope.Report) {
	bytes := 0
	for _, r := range reports {
		bytes += len(r.Body)
	}
	s.sentDirect.Add(int64(len(reports)))
	s.bytesDirect.Add(int64(bytes))
}

// attach makes the exchange that feeds the subscriber's queue, and its binding. It reports whether both now stand.
func (s *Subscriber) attach(client broker.Client) bool {
	route := s.Route()
	if route.Queue == "" || s.removed.Load() {
		return false
	}
	return !slices.ContainsFunc(route.Ways(), func(way topology.Subscription) bool {
		return client.Attach(way.Queue, way.Name, s.dispatcher.Names.OutTo(way.Name)) != nil
	})
}

// noteOutcome takes what became of copies that a pipeline made.
func (s *Subscriber) noteOutcome(c *copies, refusal error) {
	d := s.dispatcher
	switch {
	case !c.route.BestEffort():
		if refusal != nil {
			s.refusing.Store(true)
		}
	case len(c.late) > 0:
		d.Alarms.Raise("dropped", d.subject(s.name), fmt.Sprintf(
			"%s is best effort, and %d reports for it were dropped: %s",
			s.name, s.dropped.Add(int64(len(c.late))), c.route.Trouble(refusal)))
	case s.dropped.Swap(0) > 0:
		d.Alarms.Clear("dropped", d.subject(s.name))
	}
}

// noteSilence keeps the next session from waiting for the same queue.
func (s *Subscriber) noteSilence() {
	s.refusing.Store(true)
	if s.Route().BestEffort() { // It has no drain to try it again.
		time.AfterFunc(holdFor, func() { s.refusing.Store(false) })
	}
}

// lateReports are those of a group that a subscriber has not got.
type lateReports struct {
	byRank      [ranks][]*envelope.Report
	count       int
	first, last time.Time // of their batches
}

func (l *lateReports) with(c *copies, at time.Time) *lateReports {
	if l == nil {
		l = &lateReports{first: at}
	}
	if c.route.BestEffort() {
		return l
	}
	for _, r := range c.late {
		rank := rankOthers
		switch {
		case c.route.Broken != nil:
			rank = rankUnfiltered
		case r.IsPiece():
			rank = rankPieces
		case r.IsUrgent():
			rank = rankUrgent
		}
		l.byRank[rank] = append(l.byRank[rank], r)
	}
	l.count, l.last = l.count+len(c.late), at
	return l
}

// keep returns nil once late reports are in the overflow or, if that has no room, a record says that they were skipped.
// Skipping is the one exception to custody: it keeps one subscriber from stopping all.
func (s *Subscriber) keep(ctx context.Context, to store.Store, late *lateReports) error {
	if late.count == 0 || s.removed.Load() {
		return nil
	}
	if !s.overflow.HasRoom() {
		s.refusing.Store(false) // With nothing in the overflow, no drain would end it.
		skipped := overflow.Skipped{Count: late.count, From: late.first, To: late.last}
		return s.dispatcher.Records.NoteSkipped(s.name, skipped)
	}
	for rank, reports := range late.byRank {
		if err := s.overflow.Fill(ctx, to, rank, reports); err != nil {
			return err
		}
	}
	return nil
}
