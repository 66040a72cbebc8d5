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
	// Copy is from [CopyIn], if the report is a large file that the spool does not hold yet.
	Copy string
	// File is remembered in the same transaction, so that a file counts as taken only if its report is kept.
	File *File
}

// Urgent reports whether the entry holds a warning.
func (e Entry) Urgent() bool { return e.Report != nil && e.Report.Lane == envelope.LaneUrgent }

// Add stores entries in order, and returns an id for each that is on disk; 0 for one without a report. With an
// error these are the leading entries that fitted. Sent reports give way to new ones; waiting ones never do.
// Warnings are taken past the size limit, and so are large files, which have one of their own.
func (s *Spool) Add(entries []Entry) (ids []ID, _ error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	defer func() { s.adopted = nil }()
	for count := len(entries); len(ids) < len(entries); {
		rest := entries[len(ids):]
		added, err := s.addTogether(rest[:min(count, len(rest))])
		ids = append(ids, added...)
		switch {
		case err == nil:
		case count == 1, errors.Is(err, ErrFull), MustReopen(err):
			return ids, err
		default: // The disk may have room for fewer.
			count /= 2
		}
	}
	return ids, nil
}

func (s *Spool) addTogether(entries []Entry) ([]ID, error) {
	for _, e := range entries {
		if err := s.adopt(e); err != nil {
			return nil, s.explain(err)
		}
	}
	var items []Item
	var added, freed int64
	var full error
	err := s.write(func(t tables) (err error) {
		items, added, full = nil, 0, nil
		for _, e := range entries {
			used := s.waitingBytes + added
			if e.Report != nil && !e.Urgent() && !e.Report.IsLarge() && used >= s.limit {
				full = fmt.Errorf("%w: %s of reports are waiting; mend the link or raise spool_limit",
					ErrFull, humanize.IBytes(uint64(used)))
				break
			}
			it, err := t.put(e)
			if err != nil {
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

func (t *tables) put(e Entry) (Item, error) {
	if e.Report == nil {
		return Item{}, t.remember(e.File, 0)
	}
	report, err := t.ordered(e)
	if err != nil {
		return Item{}, err
	}
	next, err := t.reports.NextSequence()
	it := Item{ID: ID(next), Rank: e.Rank, Report: report}
	if e.Urgent() {
		it.Rank = 0
	} else if report.IsLarge() {
		it.Rank = largeRank
	}
	record := encode(it)
	it.Size = int64(len(record))
	return it, errors.Join(err, t.reports.Put(it.ID.key(), record),
		t.waiting[it.Rank].Put(it.ID.key(), numbers(it.Size)), t.remember(e.File, it.ID))
}

// admit shows stored items to the lanes.
func (s *Spool) admit(items []Item, added, freed int64) []ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waitingBytes, s.allBytes = s.waitingBytes+added, s.allBytes+added-freed
	ids := make([]ID, len(items))
	for i, it := range items {
		if it.ID == 0 {
			continue
		}
		ids[i], s.newest = it.ID, it.ID
		s.waiting[it.Rank]++
		if it.Report.Lane == envelope.LaneLive && !s.outage {
			s.makeLive(it)
		}
	}
	s.wake()
	return ids
}
