package watch

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/spool"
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

// The taker reads the files that events and scans name, and spools those that are ready.
type taker struct {
	*Watcher
	pending map[string]*candidate
	due     []string
	shown   bool // the status lists held files

	batch   []spool.Entry
	inBatch map[string]bool
	bytes   int
	// full says that the spool has no room for the batch. Only warnings are taken meanwhile.
	full    bool
	retryAt time.Time
	// passedOver says that a scan must find other files again once there is room.
	passedOver bool
}

func (t *taker) run(ctx context.Context) error {
	t.pending, t.inBatch = map[string]*candidate{}, map[string]bool{}
	var review <-chan time.Time
	for ctx.Err() == nil {
		var err error
		if len(t.due) == 0 {
			select {
			case <-ctx.Done():
			case <-t.hints.forTaker:
			case s := <-t.found:
				err = t.lookAtFound(s)
			case <-review:
				review = nil
				t.review()
			}
		}
		if err := errors.Join(err, t.gather(), t.flush()); err != nil {
			return err
		}
		if review == nil && (len(t.pending) > 0 || t.shown || t.full) {
			review = time.After(tick + time.Duration(len(t.pending))*reviewPace)
		}
	}
	return ctx.Err()
}

// gather looks at what is there to look at, the newest files first, until the batch is full.
func (t *taker) gather() (err error) {
	for n := 0; err == nil && n < batchFiles && (t.bytes < batchBytes || t.full); n++ {
		s, ok := t.hints.next()
		switch {
		case ok:
			err = t.look(s)
		case len(t.due) > 0:
			err = t.look(sighting{path: t.due[0]})
			t.due = t.due[1:]
		case len(t.found) > 0:
			err = t.lookAtFound(<-t.found)
		default:
			return nil
		}
	}
	return err
}

func (t *taker) lookAtFound(s sighting) error {
	if t.full && s.backlog { // A scan may find very many. Only a new one is worth reading, as it may be a warning.
		t.passedOver = true
		return nil
	}
	return t.look(s)
}

// look fails only if the spool cannot be read.
func (t *taker) look(s sighting) error {
	info, err := os.Lstat(s.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		delete(t.pending, s.path)
		return nil
	case err == nil && info.IsDir():
		delete(t.pending, s.path)
		if s.events != written { // Windows says that of a folder for each file in it.
			t.notifier.watch(s.path, false)
			t.hints.addDir(s.path)
		}
		return nil
	}
	now := time.Now()
	c := t.pending[s.path]
	if c == nil {
		c = &candidate{sighting: s, since: now, changed: now}
		t.pending[s.path] = c
	}
	if err != nil {
		c.hold(unreadable(err), now)
		return nil
	}
	if stamp := stampOf(s.path, info); stamp != c.stamp {
		c.stamp, c.changed = stamp, now
		c.events &= written
	}
	c.events = c.events.then(s.events)
	if c.unsendable {
		c.since, c.unsendable = now, false
	}
	switch {
	case !info.Mode().IsRegular():
		c.hold(errors.New("it is a link or a device, not a plain file"), now)
	case info.Size() == 0:
		c.hold(errors.New("it is empty"), now)
	case now.Before(c.rested) && s.events&closed == 0, t.inBatch[s.path]:
		c.due = c.rested
	case now.Sub(c.changed) < quietBeforeProbe && now.Sub(c.since) < t.Settle:
		c.due = now
	default:
		c.rested = now.Add(time.Duration(min(info.Size(), batchBytes)) * readPace)
		return t.examine(c, now)
	}
	return nil
}

// hold notes why nothing of a file can be sent.
func (c *candidate) hold(reason error, now time.Time) {
	c.reason, c.unsendable = reason.Error(), true
	c.lookAgain(longestWait, now)
}

// lookAgain sets the next look, which comes the later the longer the file has stood still.
func (c *candidate) lookAgain(within time.Duration, now time.Time) {
	c.due = now.Add(min(tick+now.Sub(c.changed)/2, within, longestWait))
}

// examine takes a candidate, finds that it was taken before, or notes why it must wait.
func (t *taker) examine(c *candidate, now time.Time) error {
	if err := t.lookAtRemoving(c.path); err != nil {
		return err
	}
	busy, err := t.background.state(c.path)
	if busy {
		c.due = now.Add(tick)
		return nil
	}
	if c.stamp.Size <= envelope.MaxBody { // What failed concerned a large file of this name.
		err = nil
	}
	var s snapshot
	if err == nil {
		s, err = read(c.path)
	}
	if errors.Is(err, errChanged) {
		c.lookAgain(tick, now)
		return nil
	} else if err != nil {
		c.hold(err, now)
		return nil
	}
	s.Name, s.Backlog = sentName(c.path), c.backlog
	changed := s.torn || s.Size() != c.stamp.Size || s.Modified.UnixNano() != c.stamp.Modified
	if changed {
		c.changed, s.writer = now, writerOpen
	}
	if s.Large != nil {
		return t.examineLarge(c, s, now)
	}
	record := &spool.File{Path: c.path, Stamp: c.stamp, Digest: s.digest()}
	if !changed {
		if sent, err := t.skipSent(record, s.File); sent || err != nil {
			delete(t.pending, c.path)
			return err
		}
	}
	v := t.judge(c, s, now)
	if v.wait > 0 {
		c.reason = t.heldFor(v)
		c.lookAgain(v.wait, now)
		return nil
	}
	s.Incomplete = v.flaw
	t.take(c, s.File, record, now)
	return nil
}

// lookAtRemoving takes a file that was renamed for removal before the one that now has its name, which is newer.
func (t *taker) lookAtRemoving(path string) error {
	if !t.tidies() || isRemoving(path) {
		return nil
	}
	if _, err := os.Lstat(removingPath(path)); err != nil {
		return nil //nolint:nilerr // There is none.
	}
	return t.look(sighting{path: removingPath(path)})
}

// skipSent reports whether a file was sent as it is, and then brings its record up to date.
func (t *taker) skipSent(record *spool.File, f File) (bool, error) {
	known, err := t.findSent(record, f)
	if known != nil && (known.Stamp != record.Stamp || known.Path != record.Path) {
		t.add(spool.Entry{File: record})
	}
	return known != nil, err
}

// findSent returns the earlier record under which a file was sent as it is, or nil. It gives the new one that report.
func (w *Watcher) findSent(record *spool.File, f File) (*spool.File, error) {
	for _, path := range slices.Compact([]string{record.Path, originalPath(record.Path)}) {
		known, err := w.Spool.File(path)
		if err != nil {
			return nil, err
		}
		if w.wasSent(known, record, f) {
			record.Report = known.Report
			return known, nil
		}
	}
	return nil, nil
}

func (t *taker) take(c *candidate, f File, record *spool.File, now time.Time) {
	if t.full && !isRemoving(c.path) && !t.identify(f).Urgent {
		delete(t.pending, c.path)
		t.passedOver = true
		return
	}
	entry, err := t.Report(f)
	if err != nil {
		c.hold(err, now)
		return
	}
	delete(t.pending, c.path)
	entry.File = record
	t.add(entry)
}

func (t *taker) add(e spool.Entry) {
	t.batch = append(t.batch, e)
	if e.Urgent() {
		t.retryAt = time.Time{}
	}
	t.inBatch[e.File.Path] = true
	t.bytes += int(e.File.Size)
}

// flush spools as much of the batch as there is room for. It fails only if the spool must be reopened.
func (t *taker) flush() error {
	if len(t.batch) == 0 || time.Now().Before(t.retryAt) {
		return nil
	}
	if t.full {
		slices.SortStableFunc(t.batch, warningsFirst)
	}
	ids, err := t.Spool.Add(t.batch)
	for _, e := range t.batch[:len(ids)] {
		delete(t.inBatch, e.File.Path)
		t.bytes -= int(e.File.Size)
	}
	t.batch = slices.Delete(t.batch, 0, len(ids))
	if spool.MustReopen(err) {
		return err
	}
	t.showSpoolAlarm(err)
	t.full = err != nil
	if t.full {
		t.retryAt = time.Now().Add(retrySpool)
	} else if t.passedOver {
		t.passedOver = false
		t.hints.lose()
	}
	return nil
}

func warningsFirst(a, b spool.Entry) int {
	switch {
	case a.Urgent() == b.Urgent():
		return 0
	case a.Urgent():
		return -1
	}
	return 1
}
