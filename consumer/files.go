package consumer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/join"
)

const (
	// A file that could not be stored is tried again after a wait that doubles.
	firstRetry   = time.Second
	longestRetry = time.Minute
)

// A File is a file of over 15 MiB, whole and with its digest checked. Its report has no Body.
type File struct {
	*envelope.Report
	// Path holds its bytes.
	Path string
}

// A StoreFileFunc returns nil once a file is durable elsewhere. It may move, link or copy what is at the file's Path,
// which is deleted afterwards. After an error it is given the file again, with growing pauses, and others go on.
//
// Calls come one at a time, but beside those of the [StoreFunc], so that a large file holds up no report.
type StoreFileFunc func(ctx context.Context, file File) error

// A finisher hands over the files that are complete.
type finisher struct {
	folder *join.Folder
	store  StoreFileFunc
	log    *slog.Logger
	// completed wakes it.
	completed chan struct{}
	// complained says when each file, or the folder as "", was last the subject of an error in the log.
	complained map[string]time.Time

	mu sync.Mutex
	// own are the files, by ID, that this reader completed or found complete at its start. Another that shares the
	// folder hands over its own.
	own map[string]*attempts
}

// attempts are those to hand over one file.
type attempts struct {
	verified bool
	wait     time.Duration
	next     time.Time
}

// run returns when ctx ends. A file in hand may take until work ends.
func (f *finisher) run(ctx, work context.Context) {
	sweep := time.NewTicker(time.Hour)
	defer sweep.Stop()
	for first := true; ; first = false {
		wait := f.look(ctx, work, first)
		select {
		case <-f.completed:
		case <-time.After(wait):
		case <-sweep.C:
			if err := f.folder.Sweep(); err != nil {
				f.complain("", err.Error())
			}
		case <-ctx.Done():
			return
		}
	}
}

// look deals with each file that is due, and says when to look again.
func (f *finisher) look(ctx, work context.Context, first bool) time.Duration {
	files, err := f.folder.List()
	if err != nil {
		f.complain("", err.Error())
	}
	wait := longestRetry
	for _, file := range files {
		switch {
		case ctx.Err() != nil:
		case file.Complete():
			if tried := f.attemptsAt(file.ID, first || file.Overdue()); tried != nil {
				wait = min(wait, f.try(work, file, tried))
			}
		case file.Overdue():
			f.complain(file.ID, fmt.Sprintf("the large file %q is unfinished: it has %d of %d pieces, and none has "+
				"come since %s; if the centre has it whole, metctl replay sends it again",
				file.Report.FileName, file.Have, file.Report.Pieces(), file.Moved.UTC().Format(time.RFC3339)))
		}
	}
	return wait
}

// attemptsAt returns nil for a file that is not this reader's own, unless it is to adopt it.
func (f *finisher) attemptsAt(id string, adopt bool) *attempts {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.own[id] == nil && adopt {
		f.own[id] = &attempts{}
	}
	return f.own[id]
}

// try hands over a file if that is due, and says how soon it may need another attempt.
func (f *finisher) try(ctx context.Context, file join.File, tried *attempts) time.Duration {
	if wait := time.Until(tried.next); wait > 0 {
		return wait
	}
	if err := f.finish(ctx, file, tried); err != nil {
		if ctx.Err() == nil {
			f.complain(file.ID, fmt.Sprintf("the large file %q is not delivered: %v", file.Report.FileName, err))
		}
		tried.wait = min(max(2*tried.wait, firstRetry), longestRetry)
		tried.next = time.Now().Add(tried.wait)
		return tried.wait
	}
	return longestRetry
}

func (f *finisher) finish(ctx context.Context, file join.File, tried *attempts) error {
	_, err := os.Stat(file.Path)
	if err == nil && !tried.verified {
		err = f.folder.Verify(ctx, file)
		tried.verified = err == nil
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		f.log.Warn(fmt.Sprintf("the large file %q has been moved from %s, and counts as stored",
			file.Report.FileName, file.Path))
	case err != nil:
		return err
	default:
		if err := f.store(ctx, File{Report: file.Report, Path: file.Path}); err != nil {
			return err
		}
		f.log.Info(fmt.Sprintf("stored the large file %q, of %d bytes", file.Report.FileName, file.Report.Size()))
	}
	delete(f.complained, file.ID)
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.own, file.ID)
	return f.folder.Finish(file)
}

// complain logs an error about one subject once an hour at most.
func (f *finisher) complain(subject, text string) {
	if time.Since(f.complained[subject]) > time.Hour {
		f.complained[subject] = time.Now()
		f.log.Error(text)
	}
}

// add returns once pieces are synced to the folder.
func (f *finisher) add(pieces []*envelope.Report) error {
	complete, err := f.folder.Add(pieces)
	for _, id := range complete {
		f.attemptsAt(id, true)
		select {
		case f.completed <- struct{}{}:
		default:
		}
	}
	return err
}
