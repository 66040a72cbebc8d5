package consumer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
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
}

// run returns when ctx ends. A file in hand may take until work ends.
func (f *finisher) run(ctx, work context.Context) {
	for wait := firstRetry; ; wait = min(2*wait, longestRetry) {
		f.look(ctx, work)
		select {
		case <-f.completed:
			wait = firstRetry / 2
		case <-time.After(wait):
			if err := f.folder.Sweep(); err != nil {
				f.complain("", err.Error())
			}
		case <-ctx.Done():
			return
		}
	}
}

func (f *finisher) look(ctx, work context.Context) {
	files, err := f.folder.List()
	if err != nil {
		f.complain("", err.Error())
	}
	for _, file := range files {
		switch {
		case ctx.Err() != nil:
		case file.Complete():
			if err := f.finish(work, file); err != nil && ctx.Err() == nil {
				f.complain(file.ID, fmt.Sprintf("the large file %q is not delivered: %v", file.Report.FileName, err))
			}
		case file.Overdue():
			f.complain(file.ID, fmt.Sprintf("the large file %q is unfinished: it has %d of %d pieces, and none has "+
				"come since %s; if the centre has it whole, metctl replay sends it again",
				file.Report.FileName, file.Have, file.Report.Pieces(), file.Moved.UTC().Format(time.RFC3339)))
		}
	}
}

func (f *finisher) finish(ctx context.Context, file join.File) error {
	err := f.folder.Verify(ctx, file)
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
	if complete {
		select {
		case f.completed <- struct{}{}:
		default:
		}
	}
	return err
}
