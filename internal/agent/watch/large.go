package watch

import (
	"context"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/program/disk"
)

// Large is what stands for the contents of a file of over 15 MiB, beside its first bytes in Body.
type Large struct {
	Size int64
	Tail []byte
	// Digest is set once the file has been read through, and Copy if it was then copied into the spool's folder.
	Digest, Copy string
}

// sampleSize is how much of each end of a large file is read to judge it.
const sampleSize = 128 << 10

// readSample fills in the snapshot of a large file.
func (s *snapshot) readSample(file *os.File, size int64) error {
	s.Body, s.Large = make([]byte, sampleSize), &Large{Size: size, Tail: make([]byte, sampleSize)}
	_, headErr := file.ReadAt(s.Body, 0)
	_, tailErr := file.ReadAt(s.Large.Tail, size-sampleSize)
	return errors.Join(headErr, tailErr)
}

// ReadLarge is [Read], and copies a large file into the folder of a spool that has made room for it. It writes the
// bytes to progress too.
func ReadLarge(ctx context.Context, path, spoolDir string, progress io.Writer) (File, error) {
	s, err := readThrough(path, func(large *Large, from io.Reader) (err error) {
		large.Copy, large.Digest, err = spool.CopyIn(ctx, spoolDir, io.TeeReader(from, progress))
		return err
	})
	if s.Large != nil && s.Large.Copy != "" && (err != nil || s.torn) {
		_ = os.Remove(s.Large.Copy)
	}
	return s.settled(err)
}

// readDigest is read, with the digest of a large file.
func readDigest(ctx context.Context, path string) (snapshot, error) {
	return readThrough(path, func(large *Large, from io.Reader) (err error) {
		large.Digest, err = disk.Digest(ctx, from)
		return err
	})
}

// digest is the file's as the spool remembers it.
func (f File) digest() int64 {
	if f.Large == nil {
		return spool.Digest(f.Body)
	}
	sum, _ := hex.DecodeString(f.Large.Digest) // It was made by this package.
	return spool.ShortDigest(sum)
}

// examineLarge is examine for a large file that nothing is at work on. It leaves the reading to the background.
func (t *taker) examineLarge(c *candidate, s snapshot, now time.Time) error {
	known, err := t.Spool.File(c.path)
	if err != nil || known != nil && known.Stamp == c.stamp {
		delete(t.pending, c.path)
		return err
	}
	// Unlike a small one, it is not sent in part while it still grows.
	c.since = c.changed
	v := t.judge(c, s, now)
	if v.wait > 0 {
		c.reason = t.heldFor(v)
		c.lookAgain(v.wait, now)
		return nil
	}
	c.reason, c.due = "", now.Add(tick)
	record, backlog := spool.File{Path: c.path, Stamp: c.stamp}, c.backlog
	t.background.start(c.path, func(ctx context.Context) error { return t.takeLarge(ctx, &record, backlog, v.flaw) })
	return nil
}

// takeLarge spools a large file if it is still as its record says.
func (w *Watcher) takeLarge(ctx context.Context, record *spool.File, backlog bool, flaw string) error {
	if err := w.Spool.MakeRoom(record.Size); err != nil {
		return err
	}
	f, err := ReadLarge(ctx, record.Path, w.Spool.Dir(), io.Discard)
	if err != nil || f.Large == nil {
		return err
	}
	defer os.Remove(f.Large.Copy) // The spool has given it another name, if it took it.
	if f.Large.Size != record.Size || f.Modified.UnixNano() != record.Modified {
		return errChanged
	}
	f.Name, f.Backlog, f.Incomplete, record.Digest = sentName(record.Path), backlog, flaw, f.digest()
	entry := spool.Entry{}
	known, err := w.findSent(record, f)
	if known == nil && err == nil {
		entry, err = w.Report(f)
	}
	if err != nil {
		return err
	}
	entry.File = record
	_, err = w.Spool.Add([]spool.Entry{entry})
	return err
}

// A background does the long work on large files, so that it holds up no other file.
type background struct {
	ctx     context.Context
	turns   chan struct{}
	running sync.WaitGroup

	mu sync.Mutex
	// jobs has, by each file's original path, nil while work on it runs, and a failure until it may be tried again.
	jobs map[string]error
}

func newBackground(ctx context.Context) *background {
	const atOnce = 2
	return &background{ctx: ctx, turns: make(chan struct{}, atOnce), jobs: map[string]error{}}
}

// state reports whether work on a file is under way, or has lately failed and why.
func (b *background) state(path string) (busy bool, failure error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	failure, found := b.jobs[originalPath(path)]
	return found && failure == nil, failure
}

// start does nothing if the file has a state.
func (b *background) start(path string, work func(context.Context) error) {
	path = originalPath(path)
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, found := b.jobs[path]; found {
		return
	}
	b.jobs[path] = nil
	b.running.Go(func() {
		b.turns <- struct{}{}
		began := time.Now()
		err := work(b.ctx)
		<-b.turns
		if err != nil && !errors.Is(err, errChanged) {
			b.fail(path, err)
			select { // Work that keeps failing takes a tenth of the time at most.
			case <-time.After(max(longestWait, 10*time.Since(began))):
			case <-b.ctx.Done():
			}
		}
		b.forget(path)
	})
}

func (b *background) fail(path string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.jobs[path] = err
}

func (b *background) forget(path string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.jobs, path)
}
