package watch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/report/catalog"
)

// steps runs the taker and the tidier one step at a time, so that a test can write between any two.
type steps struct {
	*testing.T
	taker  *taker
	tidier *tidier
	path   string
}

func newWatcher(t *testing.T) *Watcher {
	codes, err := catalog.Load("")
	labtest.Must(t, err)
	w := &Watcher{Catalog: codes, Alarms: alarm.NewSet(zerolog.Nop()), Settle: 5 * time.Second, Hold: 10 * time.Minute}
	w.hints.init()
	w.background = newBackground(t.Context())
	return w
}

func newSteps(t *testing.T) *steps {
	w, dir := newWatcher(t), t.TempDir()
	var err error
	w.Spool, err = spool.Open(t.TempDir(), 1<<30)
	labtest.Must(t, err)
	t.Cleanup(func() { w.Spool.Close() })
	w.Delete, w.Settle = true, 0
	w.Report = func(f File) (spool.Entry, error) {
		r := &envelope.Report{Key: "R.S", Body: f.Body}
		r.Header = envelope.Header{Code: "A.1.1.R1", Centre: "BEFZ", FileName: f.Name, Lane: envelope.LaneBacklog}
		return spool.Entry{Report: r, Rank: 1}, r.Seal(time.Now())
	}
	return &steps{
		T: t, path: filepath.Join(dir, "data.csv"), tidier: &tidier{Watcher: w, root: dir},
		taker: &taker{Watcher: w, pending: map[string]*candidate{}, inBatch: map[string]bool{}},
	}
}

func (s *steps) write(path, contents string) {
	labtest.Must(s, os.WriteFile(path, []byte(contents), 0o644))
}

// send looks at a path, confirms what that spools, and checks the names and contents.
func (s *steps) send(path string, want ...string) {
	s.Helper()
	labtest.Must(s, errors.Join(s.taker.look(sighting{path: path}), s.taker.flush()))
	ctx, cancel := context.WithTimeout(s.Context(), 50*time.Millisecond)
	defer cancel()
	items, err := s.taker.Spool.TakeBacklog(ctx, 1<<20)
	labtest.Must(s, errors.Join(err, s.taker.Spool.Confirm(items, time.Now())))
	var got []string
	for _, it := range items {
		got = append(got, it.Report.FileName+"="+string(it.Report.Body))
	}
	if !slices.Equal(got, want) {
		s.Fatalf("sent %q, want %q", got, want)
	}
}

// renamedForRemoval sends a first version and takes the tidier's first step.
func (s *steps) renamedForRemoval() *spool.File {
	s.write(s.path, "1")
	s.send(s.path, "data.csv=1")
	known, err := s.taker.Spool.File(s.path)
	labtest.Must(s, err)
	if !s.tidier.rename(known) {
		s.Fatal("the file was not renamed: ", s.tidier.err)
	}
	return known
}

func TestANewVersionDuringTheLastCheckStays(t *testing.T) {
	s := newSteps(t)
	known := s.renamedForRemoval()
	s.write(s.path, "2")
	labtest.Must(t, s.tidier.remove(known))
	s.send(s.path, "data.csv=2")
	if exists(removingPath(s.path)) {
		t.Error("the sent version stays")
	}
}

func TestAVersionThatCameJustBeforeTheRenameIsSentBeforeALaterOne(t *testing.T) {
	s := newSteps(t)
	known := s.renamedForRemoval()
	s.write(removingPath(s.path), "2")
	labtest.Must(t, s.tidier.remove(known))
	s.write(s.path, "3")
	s.send(s.path, "data.csv=2", "data.csv=3")
}

func TestAWriterThatOpenedJustBeforeTheRenameIsAwaited(t *testing.T) {
	s := newSteps(t)
	known := s.renamedForRemoval()
	open, err := os.OpenFile(removingPath(s.path), os.O_WRONLY|os.O_APPEND, 0)
	labtest.Must(t, err)
	labtest.Must(t, s.tidier.remove(known))
	_, err = open.WriteString("2")
	labtest.Must(t, errors.Join(err, open.Close()))
	s.send(removingPath(s.path), "data.csv=12")
}

func TestACrashAfterTheRenameDoesNotBringBackTheOldVersion(t *testing.T) {
	s := newSteps(t)
	s.renamedForRemoval()
	s.write(s.path, "2")
	s.send(s.path, "data.csv=2")
	s.send(removingPath(s.path))
}
