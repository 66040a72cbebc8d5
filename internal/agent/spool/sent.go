package spool

import (
	"errors"
	"slices"
	"time"
)

// step bounds the work of one transaction, so that a new report never waits long for it.
const step = 2000

// Confirm records that the broker has stored reports which were taken. Until it returns nil they still wait, and a
// crash sends them again.
func (s *Spool) Confirm(items []Item, now time.Time) error {
	if len(items) == 0 {
		return nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.write(func(t tables) error {
		for _, it := range items {
			err := errors.Join(t.waiting[it.Rank].Delete(it.ID.key()),
				t.sent.Put(it.ID.key(), numbers(it.Size, now.Unix())))
			if err != nil {
				return err
			}
		}
		return t.meta.Put([]byte("last"), append(numbers(now.UnixMilli()), items[len(items)-1].Report.FileName...))
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, it := range items {
		s.release(it.ID)
		s.waiting[it.Rank]--
		s.waitingBytes -= it.Size
	}
	return nil
}

// Waiting returns those of ids that the broker has not yet confirmed.
func (s *Spool) Waiting(ids []ID) (waiting []ID, err error) {
	err = s.view(func(t tables) error {
		waiting = slices.DeleteFunc(slices.Clone(ids), func(id ID) bool { return !t.isWaiting(id) })
		return nil
	})
	return waiting, err
}

// Sent returns the next few sent reports after an id, and none at the end.
func (s *Spool) Sent(after ID) (items []Item, err error) {
	err = s.view(func(t tables) error {
		var size int64
		c := t.sent.Cursor()
		for k, _ := c.Seek((after + 1).key()); k != nil && size < 1<<20; k, _ = c.Next() {
			it, err := t.item(idOf(k))
			if err != nil {
				return err
			}
			items, size = append(items, it), size+it.Size
		}
		return nil
	})
	return items, err
}

// Expire forgets the reports that were sent more than keep ago. One sent in the future, by a clock that has since
// been put right, goes by the same margin.
func (s *Spool) Expire(now time.Time, keep time.Duration) error {
	s.clearNewCopies(time.Hour)
	s.writing.Lock()
	s.clearCopies(s.limit, now.Add(-keep))
	s.writing.Unlock()
	s.keepReserve()
	for {
		s.writing.Lock()
		freed, err := s.deleteSent(func(_, sent int64) bool { return now.Sub(time.Unix(sent, 0)).Abs() > keep })
		s.writing.Unlock()
		if freed == 0 {
			return err
		}
	}
}

// deleteSent is forget in a transaction of its own. Call it with s.writing held.
func (s *Spool) deleteSent(more func(freed, sent int64) bool) (freed int64, err error) {
	err = s.update(func(t tables) (err error) {
		freed, err = t.forget(more)
		return err
	})
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allBytes -= freed
	return freed, nil
}

// forget deletes the oldest sent reports while more says so, and returns their size.
func (t *tables) forget(more func(freed, sent int64) bool) (freed int64, _ error) {
	var ids []ID
	c := t.sent.Cursor()
	for k, v := c.First(); k != nil && len(ids) < step && more(freed, number(v, 1)); k, v = c.Next() {
		ids, freed = append(ids, idOf(k)), freed+number(v, 0)
	}
	for _, id := range ids {
		if err := errors.Join(t.sent.Delete(id.key()), t.reports.Delete(id.key())); err != nil {
			return 0, err
		}
	}
	return freed, nil
}
