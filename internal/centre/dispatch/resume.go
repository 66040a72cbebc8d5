package dispatch

import (
	"context"
	"time"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// endWait is how long a start waits for the ledger to learn of the last repeats; past it, reports come first.
	endWait = 500 * time.Millisecond
	// coldWait is how much longer it waits for a ledger that has just been opened, if the journal answers.
	coldWait = 5 * time.Second
)

// resume picks up where the last session, here or on another machine, left the journal.
//
// After the loss of a node the broker can take ten seconds to serve a stream again, and a queue under one. So a
// session may start before the journal answers, and deliver up to workingSize meanwhile. If it fails before any of
// that is journalled, the next one waits: otherwise each would deliver the same reports again.
func (s *session) resume() error {
	marker := journal.NewEntry(journal.Marker)
	marked, indexed := s.findEnd(marker)
	if err := s.loadProgress(marker.ID); err != nil {
		return err
	}
	broker.Sleep(indexed, endWait)
	if marked.Err() != nil && !s.Ledger.Warm() {
		broker.Sleep(indexed, coldWait)
	}
	if marked.Err() == nil && s.ahead.Swap(true) {
		<-marked.Done()
	}
	if indexed.Err() == nil {
		s.Log.Warn().Msg("the ledger has not read the journal to its end; until it has, a repeat may be delivered")
	}
	return s.Taking.Err()
}

// findEnd writes a marker, however long that takes. The contexts end when the journal has it and when
// the ledger does, or when the session stops.
func (s *session) findEnd(marker *journal.Entry) (marked, indexed context.Context) {
	marked, isMarked := context.WithCancel(s.Taking)
	indexed, isIndexed := context.WithCancel(s.Taking)
	s.Go(func() error {
		defer isIndexed()
		return broker.Retry(s.Taking, s.Log, func(ctx context.Context) error {
			end, err := s.journal.MarkWith(ctx, marker)
			if err != nil {
				return err
			}
			isMarked()
			return s.Ledger.Wait(ctx, end)
		})
	})
	return marked, indexed
}

// loadProgress learns which subscribers are behind, and which have been started from the past.
func (s *session) loadProgress(marker string) error {
	records, err := s.Records.Store.List()
	if err != nil {
		return err
	}
	if s.started, err = newStarted(records); err != nil {
		return err
	}
	s.debts = newDebts(s.journal, s.Records.Store, func(name string, from position) {
		s.Go(func() error { return s.catchUp(name, from) })
	})
	return s.debts.resume(records, marker)
}
