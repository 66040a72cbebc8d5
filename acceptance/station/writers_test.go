package station_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

var (
	writerSeed  = flag.Uint64("writer-seed", 1, "the seed of the random writers and kills")
	writerSteps = flag.Int("writer-steps", 30, "how many things each random writer does")
)

const writerSettle = 50 * time.Millisecond

// arrivals is what a consumer at the national centre has received, by file name and contents.
type arrivals struct {
	mu     sync.Mutex
	bodies map[[2]string]bool
}

func (a *arrivals) has(name, body string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.bodies[[2]string{name, body}]
}

func watchArrivals(t *testing.T, url, queue string) *arrivals {
	deliveries, err := labtest.Channel(t, url).Consume(queue, "", true, false, false, false, nil)
	labtest.Must(t, err)
	a := &arrivals{bodies: map[[2]string]bool{}}
	go func() {
		for d := range deliveries {
			if r, err := envelope.FromDelivery(&d); err == nil {
				a.mu.Lock()
				a.bodies[[2]string{r.FileName, string(r.Body)}] = true
				a.mu.Unlock()
			}
		}
	}()
	return a
}

// A fileWriter does random things to one file, and notes what must arrive.
type fileWriter struct {
	random   *rand.Rand
	path     string
	arrivals *arrivals
	versions []string // each that stood closed, in order
	removed  []string // those that the agent removed
}

func (w *fileWriter) name() string { return filepath.Base(w.path) }
func (w *fileWriter) last() string { return w.versions[len(w.versions)-1] }
func (w *fileWriter) text() string { return fmt.Sprintf("%016x,", w.random.Uint64()) }

// write opens the file, appends the parts with long pauses between them, and closes it.
func (w *fileWriter) write(flags int, parts ...string) error {
	f, err := os.OpenFile(w.path, os.O_RDWR|os.O_APPEND|flags, 0)
	if errors.Is(err, fs.ErrNotExist) {
		if len(w.versions) > 0 {
			w.removed = append(w.removed, w.last())
		}
		f, err = os.OpenFile(w.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o644)
	}
	if err != nil {
		return err
	}
	for i, part := range parts {
		time.Sleep(time.Duration(min(i, 1)) * 6 * writerSettle)
		if _, err := f.WriteString(part); err != nil {
			return err
		}
	}
	contents, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<20))
	w.versions = append(w.versions, string(contents))
	return errors.Join(err, f.Close())
}

// replace renames a new file over the old one. With keepDate it has the old one's date.
func (w *fileWriter) replace(contents string, keepDate bool) error {
	temporary := w.path + ".tmp"
	if err := os.WriteFile(temporary, []byte(contents), 0o644); err != nil {
		return err
	}
	if old, err := os.Stat(w.path); err == nil && keepDate {
		if err := os.Chtimes(temporary, old.ModTime(), old.ModTime()); err != nil {
			return err
		}
	}
	w.versions = append(w.versions, contents)
	return os.Rename(temporary, w.path)
}

func (w *fileWriter) standStill() error {
	if !lab.Poll(labtest.Patience, func() bool { return w.arrivals.has(w.name(), w.last()) }) {
		return fmt.Errorf("%s stood still as %q, and did not arrive", w.name(), w.last())
	}
	return nil
}

func (w *fileWriter) step() error {
	switch w.random.IntN(10) {
	case 0:
		return w.write(0, w.text())
	case 1:
		return w.write(0, w.text(), w.text())
	case 2:
		return w.write(os.O_TRUNC, w.text(), w.text())
	case 3:
		return w.write(os.O_TRUNC, w.last())
	case 4:
		return w.write(os.O_TRUNC, w.versions[w.random.IntN(len(w.versions))])
	case 5:
		return w.replace(w.text(), false)
	case 6:
		return w.replace(w.text()+w.last()[len(w.text()):], true)
	case 7:
		return w.standStill()
	default: // About as long as it takes to send a file and remove it.
		time.Sleep(time.Duration(w.random.Int64N(int64(6 * writerSettle))))
		return nil
	}
}

func (w *fileWriter) run() error {
	err := w.write(0, w.text())
	for i := 0; i < *writerSteps && err == nil; i++ {
		err = w.step()
	}
	// It ends on contents that the centre has seen before.
	earlier := w.last()
	return errors.Join(err, w.standStill(), w.replace(w.text(), true), w.standStill(), w.replace(earlier, true))
}

func killAtRandom(ctx context.Context, process *lab.Process, random *rand.Rand) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Duration(random.Int64N(int64(2 * time.Second)))):
		}
		process.Kill()
		if err := process.Start(); err != nil {
			return err
		}
	}
}

func TestRandomWritersAndKillsLoseNothing(t *testing.T) {
	t.Parallel()
	tiers, folder := labtest.Lab(t, lab.Options{}), t.TempDir()
	got := watchArrivals(t, tiers.National.AMQP, lab.CIMISSQueue)
	labtest.Start(t, "metctl", "deliver", "--broker", tiers.National.AMQP, "--queue", lab.MICAPSQueue,
		"--folder", folder)

	var writers []*fileWriter
	var writing, killing errgroup.Group
	ctx, stopKilling := context.WithCancel(t.Context())
	defer stopKilling()
	for i, remove := range []string{"--delete=false", "--delete"} {
		dir := t.TempDir()
		process := labtest.Start(t, "station-client", "run", "--broker", tiers.Province.AMQP, "--sender", "GATEWAY",
			"--centre", lab.Centre, "--state", t.TempDir(), "--watch", dir,
			"--settle", writerSettle.String(), "--scan", "20ms", remove)
		killing.Go(func() error { return killAtRandom(ctx, process, rand.New(rand.NewPCG(*writerSeed, uint64(i)))) })
		for range 10 {
			n := len(writers)
			name := []string{"Z_SURF_I_588%02d_20260301060000_O_TEST.csv", "plain-%d.csv"}[n%2]
			w := &fileWriter{
				random: rand.New(rand.NewPCG(*writerSeed, uint64(100+n))), arrivals: got,
				path: filepath.Join(dir, fmt.Sprintf(name, n)),
			}
			writers = append(writers, w)
			writing.Go(w.run)
		}
	}
	labtest.Must(t, writing.Wait())
	stopKilling()
	labtest.Must(t, killing.Wait())
	checkWriters(t, writers, got, folder)
}

func checkWriters(t *testing.T, writers []*fileWriter, got *arrivals, folder string) {
	removed := 0
	for _, w := range writers {
		labtest.Eventually(t, "the consumer to end on the last version of "+w.name(), func() bool {
			stored, _ := os.ReadFile(filepath.Join(folder, w.name()))
			return string(stored) == w.last()
		})
		for _, version := range w.removed {
			labtest.Eventually(t, fmt.Sprintf("%s, which was removed as %q", w.name(), version), func() bool {
				return got.has(w.name(), version)
			})
		}
		removed += len(w.removed)
	}
	if removed == 0 {
		t.Error("no writer met a removed file")
	}
	got.mu.Lock()
	defer got.mu.Unlock()
	for report := range got.bodies {
		wroteIt := func(w *fileWriter) bool { return w.name() == report[0] && slices.Contains(w.versions, report[1]) }
		if !slices.ContainsFunc(writers, wroteIt) {
			t.Errorf("%s arrived half written: %q", report[0], report[1])
		}
	}
}
