package ledger

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// prune deletes what came before cutoff. Keys start with a time, so it is a few ranges.
func (x *index) prune(cutoff time.Time) error {
	x.pending.size++
	if err := x.commit(); err != nil {
		return err
	}
	b, before := x.NewBatch(), cutoff.Unix()
	drop := func(lower, upper []byte) { _ = b.DeleteRange(lower, upper, nil) } // Only an indexed batch can fail.
	drop([]byte{keyTick}, tickKey(before))
	today := floor(before, daySeconds)
	x.progress.Runs = slices.DeleteFunc(x.progress.Runs, func(run [2]int64) bool {
		if run[1] < before {
			drop(postingsKey(uint64(run[0]), 0, 0), postingsKey(uint64(run[0])+1, 0, 0))
		}
		return run[1] < before
	})
	maps.DeleteFunc(x.changed, func(day, _ int64) bool { return day < today })
	for hour, came := range x.progress.Hours {
		// A clock that stands still would keep its hour for ever.
		if min(came[1], came[0]+int64(x.options.Retention/time.Second)) < before {
			drop(timeKey([]byte{keyIdentity}, hour), timeKey([]byte{keyIdentity}, hour+hourSeconds))
			delete(x.progress.Hours, hour)
		}
	}
	for _, c := range x.codes {
		if len(c.series) > 0 {
			drop(codeKey(keyCells, c.Code), cellsKey(c.Code, before, 0))
		}
		x.retire(c, today)
	}
	for sender, a := range x.agents {
		if a.Heard.Before(cutoff) {
			delete(x.agents, sender)
			_ = b.Delete(agentKey(sender), nil)
		}
	}
	x.pending.size++
	err := errors.Join(b.Commit(pebble.NoSync), b.Close())
	if err == nil {
		_, err = x.AsyncFlush() // It bounds what a quiet server reads again after a crash.
	}
	return err
}

// retire stops expecting the series with no report from the day oldest on. Each keeps
// its place while any day on which it was missed can still be counted again.
func (x *index) retire(c *code, oldest int64) {
	for n, s := range c.series {
		until := s.LastDay + daySeconds + int64(x.options.Retention/time.Second)
		switch {
		case s.Source == "" || s.LastDay >= oldest:
		case s.First == 0 || until <= oldest:
			if s.First == 0 {
				x.unproven--
			}
			delete(c.numbers, s.Source)
			c.series[n], c.free, x.pending.series[seriesID{c, n}] = Series{}, append(c.free, n), true
		case s.Until == 0:
			c.series[n].Until, x.pending.series[seriesID{c, n}] = until, true
		}
	}
}
