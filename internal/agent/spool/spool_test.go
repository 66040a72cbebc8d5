package spool_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	bolt "go.etcd.io/bbolt"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func open(t *testing.T, dir string) *spool.Spool {
	t.Helper()
	s, err := spool.Open(dir, 1<<30)
	labtest.Must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func entry(name, lane string, rank int) spool.Entry {
	r := &envelope.Report{
		Key:   "R.58847.NATIONAL.SURF.A.0001.0044.R001",
		Body:  []byte("body of " + name),
		Extra: amqp.Table{"Incomplete": "why"},
	}
	for i, field := range r.Fields() {
		*field = "value of " + envelope.HeaderNames()[i]
	}
	r.FileName, r.Lane, r.SendTime = name, lane, "20260301060001.000"
	file := &spool.File{Path: "/in/" + name, Stamp: spool.Stamp{Size: 1, Modified: 2, Changed: 4}, Digest: 3}
	return spool.Entry{Report: r, Rank: rank, File: file}
}

func add(t *testing.T, s *spool.Spool, entries ...spool.Entry) {
	t.Helper()
	_, err := s.Add(entries)
	labtest.Must(t, err)
}

func live(s *spool.Spool) func(context.Context, int64) ([]spool.Item, error) {
	return func(ctx context.Context, size int64) ([]spool.Item, error) { return s.TakeLive(ctx, size, 1<<30) }
}

// drain confirms all that a lane holds, and returns the names. It needs a synctest bubble.
func drain(t *testing.T, s *spool.Spool, take func(context.Context, int64) ([]spool.Item, error)) string {
	t.Helper()
	var names []string
	for {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		items, err := take(ctx, 1<<20)
		cancel()
		labtest.Must(t, errors.Join(err, s.Confirm(items, time.Now())))
		if len(items) == 0 {
			return strings.Join(names, " ")
		}
		for _, it := range items {
			names = append(names, it.Report.FileName)
		}
	}
}

func TestLanes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir())
		add(t, s, entry("stale", "live", 2))
		time.Sleep(2 * time.Minute)
		add(t, s, entry("bulk", "backlog", 3), entry("hourly", "backlog", 1), entry("live1", "live", 3),
			entry("live2", "live", 1), entry("urgent", "urgent", 1))
		if got := drain(t, s, s.TakeBacklog); got != "hourly stale bulk" {
			t.Errorf("backlog: %s", got)
		}
		if got := drain(t, s, s.TakeUrgent) + " | " + drain(t, s, live(s)); got != "urgent | live1 live2" {
			t.Errorf("fresh: %s", got)
		}

		add(t, s, entry("out", "live", 1))
		out, err := live(s)(t.Context(), 1)
		labtest.Must(t, err)
		s.ReleaseAfter(out, time.Hour)
		s.Disconnected()
		add(t, s, entry("older", "live", 1), entry("newest", "live", 1))
		labtest.Must(t, s.Connected())
		if got := drain(t, s, live(s)) + " | " + drain(t, s, s.TakeBacklog); got != "newest | out older" {
			t.Errorf("after an outage: %s", got)
		}
	})
}

func TestSentReportsGiveWayAndWaitingOnesDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, err := spool.Open(t.TempDir(), 600)
		labtest.Must(t, err)
		defer s.Close()
		ids, err := s.Add([]spool.Entry{entry("a", "live", 1), entry("b", "live", 1), entry("c", "live", 1)})
		if f, _ := s.File("/in/c"); len(ids) != 2 || !errors.Is(err, spool.ErrFull) || f != nil {
			t.Fatalf("took %v: %v; c is remembered as %v", ids, err, f)
		}
		drain(t, s, live(s))
		add(t, s, entry("c", "live", 1))
		if sent, _ := s.Sent(0); len(sent) == 2 {
			t.Error("no sent report gave way")
		}
		labtest.Must(t, s.Expire(time.Now().AddDate(50, 0, 0), time.Hour))
		if sent, _ := s.Sent(0); len(sent) > 0 || drain(t, s, live(s)) != "c" {
			t.Errorf("after a jump of the clock, %d sent reports are kept, or the waiting one is gone", len(sent))
		}
	})
}

func TestAFileIsForgottenOnlyWhenLongGone(t *testing.T) {
	s := open(t, t.TempDir())
	add(t, s, entry("gone", "live", 1), entry("unmounted", "live", 1))
	for day := range 35 {
		labtest.Must(t, s.Sweep(func(path string) bool { return path == "/in/gone" || day != 20 }))
	}
	gone, _ := s.File("/in/gone")
	if unmounted, _ := s.File("/in/unmounted"); gone != nil || unmounted == nil {
		t.Errorf("remembered: %v and %v", gone, unmounted)
	}
}

// Whatever page is overwritten, each report is either sent or has its file forgotten, so that it is taken again.
func TestDamage(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	var entries []spool.Entry
	for i := range 100 {
		entries = append(entries, entry(fmt.Sprintf("n%03d", i), "backlog", 1))
	}
	add(t, s, entries...)
	labtest.Must(t, s.Close())
	sound, err := os.ReadFile(filepath.Join(dir, "spool.db"))
	labtest.Must(t, err)
	page := os.Getpagesize()
	sound = sound[:(len(bytes.TrimRight(sound, "\x00"))/page+1)*page]
	for at := 0; at < len(sound); at += page {
		overwritten := bytes.Clone(sound)
		_, _ = rand.NewChaCha8([32]byte{}).Read(overwritten[at : at+page])
		swollen := bytes.Clone(sound)
		swollen[at+15] |= 0x40 // The page's count of further pages.
		damages := map[string][]byte{"overwritten": overwritten, "cut": sound[:at+100], "swollen": swollen}
		for how, damaged := range damages {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				labtest.Must(t, os.WriteFile(filepath.Join(dir, "spool.db"), damaged, 0o600))
				s, saved := openSound(t, dir)
				for _, e := range entries {
					if f, _ := s.File(e.File.Path); !saved[e.Report.FileName] && f != nil {
						t.Fatalf("%s at %d: %s is lost and its file counts as taken", how, at, e.Report.FileName)
					}
				}
				if readable := bytes.Count(damaged, []byte("body of")); len(saved) < readable-2 {
					t.Errorf("%s at %d: %d of %d readable reports were saved. %s",
						how, at, len(saved), readable, s.Repaired)
				}
			})
		}
	}
}

func TestARepairThatIsCutShortLosesNothing(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	add(t, s, entry("kept", "backlog", 1))
	labtest.Must(t, s.Close())
	// The old file has been set aside, and nothing is written to the new one yet.
	labtest.Must(t, os.Rename(filepath.Join(dir, "spool.db"), filepath.Join(dir, "spool.damaged")))
	labtest.Must(t, os.WriteFile(filepath.Join(dir, "spool.db"), nil, 0o600))
	if _, saved := openSound(t, dir); len(saved) != 1 {
		t.Errorf("saved %v", saved)
	}
}

// openSound reads all of a spool, and opens it again after any damage, as the agent does.
func openSound(t *testing.T, dir string) (*spool.Spool, map[string]bool) {
	t.Helper()
	for range 2 {
		s, saved := open(t, dir), map[string]bool{}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		items, err := s.TakeBacklog(ctx, 1<<30)
		cancel()
		for _, it := range items {
			saved[it.Report.FileName] = true
		}
		if err = errors.Join(err, s.Sweep(func(string) bool { return false })); !errors.Is(err, spool.ErrDamaged) {
			labtest.Must(t, err)
			return s, saved
		}
		labtest.Must(t, s.Close())
	}
	t.Fatal("the spool is still damaged after its repair")
	return nil, nil
}

var update = flag.Bool("update", false, "write the sample of the current format")

func sample(t *testing.T, format string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	labtest.Must(t, os.CopyFS(dir, os.DirFS("testdata/format-"+format)))
	return dir
}

func TestEachFormatOpensWhole(t *testing.T) {
	for _, format := range []string{"1", "2", "3"} {
		t.Run(format, func(t *testing.T) { testFormat(t, format) })
	}
}

func testFormat(t *testing.T, format string) {
	sent, waiting := entry("sent", "live", 1), entry("waiting", "backlog", 2)
	folder := spool.Folder{Stored: true, Since: time.Unix(1772344800, 0), Scanned: true, Left: []int64{-5, 7}}
	if format == "1" {
		waiting.File.Changed = 0
	} else if *update && format == "3" {
		s := open(t, "testdata/format-3")
		add(t, s, sent, waiting)
		items, err := live(s)(t.Context(), 1)
		labtest.Must(t, errors.Join(err, s.Confirm(items, folder.Since), s.SetFolder("/in", folder), s.Close()))
		labtest.Must(t, os.Remove("testdata/format-3/spool.reserve"))
	}
	s := open(t, sample(t, format))
	stats, _ := s.Stats()
	kept, _ := s.Sent(0)
	if stats.Waiting != 1 || stats.LastFile != "sent" || len(kept) != 1 || s.Repaired != "" {
		t.Fatalf("%+v, %d sent; %s", stats, len(kept), s.Repaired)
	}
	backlog, _ := s.TakeBacklog(t.Context(), 1)
	file, _ := s.File("/in/waiting")
	gotFolder, _ := s.Folder("/in")
	waiting.File.Report, waiting.File.Waiting = 2, true
	got, want := []any{
		kept[0].Report,
		backlog[0].Report,
		file,
		gotFolder,
	}, []any{
		sent.Report,
		waiting.Report,
		waiting.File,
		folder,
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Errorf("got %+v, want %+v", got[i], want[i])
		}
	}
	next := entry("sent", "backlog", 1)
	next.Report.Resend, next.File.Digest = "", 9
	add(t, s, next)
	if revised, _ := s.TakeBacklog(t.Context(), 1); revised[0].Report.Get(envelope.RevisedHeader) == "" {
		t.Error("new contents of a file that was sent are not marked as revised")
	}
}

func TestANewerFormatIsRefusedAndLeftUntouched(t *testing.T) {
	path := filepath.Join(sample(t, "2"), "spool.db")
	db, err := bolt.Open(path, 0o600, nil)
	labtest.Must(t, err)
	labtest.Must(t, db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte("meta")).Put([]byte("format"), []byte("4"))
	}))
	labtest.Must(t, db.Close())
	before, _ := os.ReadFile(path)
	_, err = spool.Open(filepath.Dir(path), 1<<30)
	after, _ := os.ReadFile(path)
	if err == nil || !strings.Contains(err.Error(), "has format 4") || !bytes.Equal(before, after) {
		t.Errorf("got %v; untouched: %v", err, bytes.Equal(before, after))
	}
}
