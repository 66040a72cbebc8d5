package watch

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/metrelay/metrelay/internal/identify"
	"github.com/metrelay/metrelay/internal/spool"
)

const (
	// One sync to disk serves a batch.
	batchFiles = 1000
	batchBytes = 4 << 20
	tick       = 100 * time.Millisecond
	reviewPace = 20 * time.Microsecond // more for each candidate
	// longestWait is the longest between two looks at a held file.
	longestWait = 5 * time.Second
	// readPace, per byte, keeps a large file from being read again for each piece that is written to it.
	readPace = 20 * time.Nanosecond
)

// A candidate is a file that has been seen and not yet taken.
type candidate struct {
	sighting
	stamp        stamp
	changed, due time.Time
	rested       time.Time // when it may be read again
	reason       string    // why it is held; "" while it only settles
	logged       bool
}

// The taker decides when a file is whole, and spools it.
type taker struct {
	*Watcher
	pending map[string]*candidate
	batch   []spool.Entry
	inBatch map[string]bool
	bytes   int
	due     []string
	shown   bool // the status lists held files
}

func (t *taker) run(ctx context.Context) error {
	t.inBatch = map[string]bool{}
	var review <-chan time.Time
	for ctx.Err() == nil {
		var err error
		if len(t.due) == 0 {
			select {
			case <-ctx.Done():
			case <-t.hints.forTaker:
			case s := <-t.found:
				err = t.look(s)
			case <-review:
				review = nil
				t.review()
			}
		}
		if err := errors.Join(err, t.gather(), t.flush(ctx)); err != nil {
			return err
		}
		if review == nil && (len(t.pending) > 0 || t.shown) {
			review = time.After(tick + time.Duration(len(t.pending))*reviewPace)
		}
	}
	return ctx.Err()
}

// gather looks at what is there to look at, the newest files first, until the batch is full.
func (t *taker) gather() error {
	for n := 0; n < batchFiles && t.bytes < batchBytes; n++ {
		s, ok := t.hints.next()
		switch {
		case ok:
		case len(t.due) > 0:
			s, t.due = sighting{path: t.due[0]}, t.due[1:]
		case len(t.found) > 0:
			s = <-t.found
		default:
			return nil
		}
		if err := t.look(s); err != nil {
			return err
		}
	}
	return nil
}

// look fails only if the spool cannot be read.
func (t *taker) look(s sighting) error {
	if t.ignored(s.path) {
		return nil
	}
	info, err := os.Lstat(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		delete(t.pending, s.path)
		return nil
	} else if err == nil && info.IsDir() {
		_ = t.notify.Add(s.path) // the scanner does without events
		t.hints.addDir(s.path)
		return nil
	}
	now := time.Now()
	c := t.pending[s.path]
	if c == nil {
		c = &candidate{sighting: s, changed: now}
		t.pending[s.path] = c
	}
	c.renamed = c.renamed || s.renamed
	if err == nil && stampOf(info) != c.stamp {
		c.stamp, c.changed, c.renamed = stampOf(info), now, s.renamed
	}
	c.due = now.Add(min(tick+now.Sub(c.changed)/2, longestWait))
	switch {
	case err != nil:
		c.reason = unreadable(err).Error()
	case !info.Mode().IsRegular():
		c.reason = "it is a link or a device, not a plain file"
	case now.Before(c.rested) || t.inBatch[s.path]:
		c.due = c.rested
	default:
		c.rested = now.Add(time.Duration(min(info.Size(), batchBytes)) * readPace)
		return t.examine(c, now)
	}
	return nil
}

// examine takes a candidate, finds that it was taken before, or notes why it must wait.
func (t *taker) examine(c *candidate, now time.Time) error {
	f, err := Read(c.path)
	if err == nil && (stamp{int64(len(f.Body)), f.Modified.UnixNano()}) != c.stamp {
		err = errChanged
	}
	if err != nil {
		c.reason = err.Error()
		return nil
	}
	record := &spool.File{Path: c.path, Size: c.stamp.size, Modified: c.stamp.modified, Digest: digest(f.Body)}
	known, err := t.Spool.File(c.path)
	if err != nil {
		return err
	}
	if known != nil && known.Digest == record.Digest {
		delete(t.pending, c.path)
		if record.Report = known.Report; known.Modified != record.Modified {
			t.add(spool.Entry{File: record})
		}
		return nil
	}
	ended, lacks := identify.Ended(t.Catalog, f.Name, f.Body)
	var wait time.Duration
	switch c.reason = ""; {
	case lacks != nil:
		c.reason, f.Incomplete, wait = lacks.Error(), lacks.Error(), t.Hold
	case !ended && !c.renamed:
		wait = t.Settle
	}
	if left := wait - now.Sub(c.changed); left > 0 {
		c.due = now.Add(min(left, longestWait))
		return nil
	}
	f.Backlog = c.backlog
	entry, err := t.Report(f)
	if err != nil {
		c.reason = err.Error()
		return nil
	}
	entry.File = record
	delete(t.pending, c.path)
	t.add(entry)
	return nil
}

func (t *taker) add(e spool.Entry) {
	t.batch, t.inBatch[e.File.Path] = append(t.batch, e), true
	t.bytes += int(e.File.Size)
}

func (t *taker) flush(ctx context.Context) error {
	if len(t.batch) == 0 {
		return nil
	}
	err := t.persist(ctx, func() error {
		ids, err := t.Spool.Add(t.batch)
		t.batch = t.batch[len(ids):]
		return err
	})
	clear(t.inBatch)
	t.batch, t.bytes = nil, 0
	return err
}
