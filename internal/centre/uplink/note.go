package uplink

import (
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

const (
	noteWait = time.Second
	// maxUnnoted bounds the entries that wait for the province's broker.
	maxUnnoted = 16 << 20
)

// noteUplinked records the national centre's confirm, by which a province is rated.
func (s *session) noteUplinked(reports []*envelope.Report) {
	var entries []*journal.Entry
	for part := range bundle.Split(reports) {
		entries = append(entries, journal.NewEntry(journal.Uplinked, part...))
	}
	s.note(entries...)
}

// note appends to the journal, but never holds the link up for long: a broker
// whose disk is full of parked reports takes no entry until the link has drained them.
func (s *session) note(entries ...*journal.Entry) {
	var size int64
	for _, e := range entries {
		size += int64(len(e.Bundle)) + 1024
	}
	if !s.unnoted.TryAcquire(size) {
		s.Alarms.Raise(
			"unnoted",
			s.Names.Topic,
			"reports go up that the journal cannot note while the broker has an alarm; the province's rates will count them as not confirmed",
		)
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer s.unnoted.Release(size)
		confirms, err := s.journal.Append(s.publisher, entries...)
		if err == nil {
			err = broker.WaitAll(confirms)
		}
		if err == nil {
			s.Alarms.Clear("unnoted", s.Names.Topic)
		} else if s.conn.Err() == nil {
			s.Alarms.Raise("unnoted", s.Names.Topic, "reports go up that the journal cannot note: "+err.Error())
		}
	}()
	if !s.conn.Blocked() {
		select {
		case <-done:
		case <-time.After(noteWait):
		}
	}
}
