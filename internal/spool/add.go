package spool

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/metrelay/metrelay/envelope"
)

// An Entry is a sealed report to keep, a file to remember, or both.
type Entry struct {
	Report *envelope.Report
	Rank   int // the catalog's
	// File is remembered in the same transaction, so that a file counts as taken only if its report is kept.
	File *File
}

// Add stores entries in order, and returns an id for each that is on disk; 0 for one without a report. With
// ErrFull these are the leading entries that fitted. Sent reports give way to new ones; waiting ones never do.
func (s *Spool) Add(entries []Entry) ([]ID, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	var items []Item
	var added, freed int64
	var full error
	err := s.update(func(t tables) (err error) {
		for _, e := range entries {
			it := Item{Report: e.Report, Rank: e.Rank}
			if e.Report != nil {
				if used := s.waitingBytes + added; used >= s.limit {
					full = fmt.Errorf("%w: %s of reports are waiting; mend the link or raise spool_limit", ErrFull, humanize.IBytes(uint64(used)))
					break
				}
				if it, err = t.put(it); err != nil {
					return err
				}
			}
			if err := t.remember(e.File, it.ID); err != nil {
				return err
			}
			items, added = append(items, it), added+it.Size
		}
		if len(items) == 0 {
			return full
		}
		freed, err = t.forget(func(freed, _ int64) bool { return s.allBytes+added-freed > s.limit })
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.admit(items, added, freed), full
}

func (t *tables) put(it Item) (Item, error) {
	next, err := t.reports.NextSequence()
	if it.ID = ID(next); it.Report.Lane == envelope.LaneUrgent {
		it.Rank = 0
	}
	record := encode(it)
	it.Size = int64(len(record))
	return it, errors.Join(err, t.reports.Put(it.ID.key(), record), t.waiting[it.Rank].Put(it.ID.key(), numbers(it.Size)))
}

// admit shows stored items to the lanes.
func (s *Spool) admit(items []Item, added, freed int64) []ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waitingBytes, s.allBytes = s.waitingBytes+added, s.allBytes+added-freed
	ids := make([]ID, len(items))
	for i, it := range items {
		if ids[i] = it.ID; it.ID == 0 {
			continue
		}
		s.newest = it.ID
		s.waiting[it.Rank]++
		if it.Report.Lane == envelope.LaneLive && !s.outage {
			s.makeLive(it)
		}
	}
	s.wake()
	return ids
}
