package dispatch

import (
	"maps"
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// StartedKind is the kind of record that holds the past time from which a subscription has been started, under its name.
const StartedKind = "started"

// started knows which subscriptions with a From have been given their debt. Until then one gets nothing live,
// so that the past and the present meet with no gap and no repeat.
type started struct {
	mu   sync.Mutex
	from map[string]time.Time
}

func newStarted(records []record.Record) (*started, error) {
	from, err := record.Decode[time.Time](records, StartedKind)
	return &started{from: from}, err
}

func (s *started) awaited(to topology.Subscription) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !to.From.IsZero() && !to.From.Equal(s.from[to.Name])
}

func (s *started) set(name string, from time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.from[name] = from
}

// forgetAllBut lets a subscription that was removed start from the same time again.
func (s *started) forgetAllBut(subs *subscribers) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.from, func(name string, _ time.Time) bool { return subs.byName[name].From.IsZero() })
}

// startFromThePast starts each new subscription that has a From, until the session stops.
func (s *session) startFromThePast() error {
	for {
		changed := s.Records.Changed()
		subs, err := s.subscribers()
		if err != nil {
			return err
		}
		s.started.forgetAllBut(subs)
		var again <-chan time.Time
		for _, to := range subs.list {
			if !s.started.awaited(to) {
				continue
			}
			if err := s.startOne(to); err != nil && s.Taking.Err() == nil {
				return err
			}
			again = time.After(offerEvery)
		}
		select {
		case <-changed:
		case <-again:
		case <-s.Taking.Done():
			return nil
		}
	}
}

// startOne leaves for later a subscription whose name still has debts.
func (s *session) startOne(to topology.Subscription) error {
	// With the whole working size taken, every earlier batch is in the journal and no later one is routed.
	if err := s.working.Acquire(s.Taking, workingSize); err != nil {
		return err
	}
	defer s.working.Release(workingSize)
	if added, err := s.debts.addPast(s.Taking, to.Name, to.From); !added {
		return err
	}
	s.started.set(to.Name, to.From)
	return record.Save(s.Records.Store, StartedKind, to.Name, to.From)
}

// owed returns the reports of an entry that the subscriber has yet to get.
func (c *catchUp) owed(e *journal.Entry) (journal.Subset, error) {
	subs, err := c.subscribers()
	if err != nil {
		return nil, err
	}
	filter := subs.filters[c.name]
	if filter == nil {
		return nil, errUnsubscribed
	}
	if c.at.Since.IsZero() {
		return e.Owed[c.name], nil
	}
	if e.Time.Before(c.at.Since) || e.Kind != journal.Delivered || e.Fetched && !subs.byName[c.name].Remote {
		return nil, nil
	}
	var owed journal.Subset
	reports, _, err := e.Headers()
	if err != nil {
		c.reportGap()
		c.Log.Error().Err(err).Send()
	}
	for i, r := range reports {
		if filter.Matches(r, c.Stations) {
			owed = owed.With(i)
		}
	}
	return owed, nil
}
