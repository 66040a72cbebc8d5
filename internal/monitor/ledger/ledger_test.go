package ledger

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/catalog"
)

const hourly = "A.0001.0044.R001"

type fixture struct {
	*testing.T
	Options
	channel *amqp.Channel
	slot    time.Time
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	vhost := labtest.Vhost(t)
	f := &fixture{
		T:       t,
		channel: labtest.Channel(t, vhost.AMQP),
		slot:    time.Now().Truncate(time.Hour).Add(-3 * time.Hour),
	}
	f.Options = Options{
		Dir:       t.TempDir(),
		Catalog:   catalog.Builtin(),
		Retention: 24 * time.Hour,
		Journal:   journal.Journal{Stream: "S"},
	}
	labtest.Must(t, f.Journal.Endpoint.URLs.UnmarshalText([]byte(vhost.AMQP)))
	f.newJournal()
	return f
}

func (f *fixture) newJournal() {
	_, err := f.channel.QueueDelete("S", false, false, false)
	labtest.Must(f.T, err)
	_, err = f.channel.QueueDeclare("S", true, false, false, false, amqp.Table{"x-queue-type": "stream"})
	labtest.Must(f.T, err)
}

// write journals a report from each of count stations, an entry each, and then a repeat of each.
func (f *fixture) write(first, count int) (reports []*envelope.Report) {
	var msgs []broker.Message
	for i := range count {
		station := fmt.Sprint(50000 + first + i)
		r := &envelope.Report{Key: "R." + station, Body: []byte(station), Header: envelope.Header{
			Code:     hourly,
			Station:  station,
			Centre:   "BEFZ",
			OTime:    envelope.FormatOTime(f.slot),
			FileName: station + ".BIN",
		}}
		labtest.Must(f.T, r.Seal(f.slot))
		reports = append(reports, r)
		for _, kind := range []journal.Kind{journal.Delivered, journal.Repeated} {
			e := journal.NewEntry(kind, r)
			e.Time = f.slot.Add(time.Second)
			body, err := e.Encode()
			labtest.Must(f.T, err)
			msgs = append(msgs, broker.Message{Key: f.Journal.Stream, Publishing: amqp.Publishing{Body: body}})
		}
	}
	labtest.Must(f.T, f.Journal.Endpoint.Send(f.Context(), msgs...))
	return reports
}

func (f *fixture) start() (l *Ledger, stop func()) {
	l, err := Open(f.Options)
	labtest.Must(f.T, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() { _ = l.Run(ctx); close(done) }()
	stop = func() { cancel(); <-done; labtest.Must(f.T, l.Close()) }
	f.Cleanup(stop)
	return l, stop
}

// holds waits until the ledger has exactly these reports, each with its one repeat.
func (f *fixture) holds(l *Ledger, reports []*envelope.Report) {
	f.Helper()
	labtest.Eventually(f.T, "every report counted once", func() bool {
		right, wrong := 0, 0
		err := l.Scan(hourly, 0, time.Now().Unix(), func(_ int64, _ int, cells Cells) {
			for i := range cells.Len() {
				if cells.At(i) == Arrived|ArrivedOnTime|oneRepeat {
					right++
				} else {
					wrong++
				}
			}
		})
		unseen := slices.ContainsFunc(reports, func(r *envelope.Report) bool { return !seen(l, r) })
		return err == nil && right == len(reports) && wrong == 0 && !unseen && !l.State().Rebuilding
	})
}

func TestSeenOnceWaitReturnsAndAcrossARestart(t *testing.T) {
	f := newFixture(t)
	l, stop := f.start()
	r := f.write(0, 1)[0]
	end, err := f.Journal.Mark(t.Context())
	labtest.Must(t, err)
	labtest.Must(t, l.Wait(t.Context(), end))
	correction, reinstalled := *r, *r
	correction.BBB, reinstalled.UUID = "CCA", "other"
	if !seen(l, &reinstalled) || seen(l, &correction) {
		t.Errorf("a repeat seen: %v; a correction seen: %v", seen(l, &reinstalled), seen(l, &correction))
	}
	for _, term := range []Term{NameTerm(r.UUID), NameTerm("50000.bin"), SourceTerm("50000", f.slot)} {
		if offsets, err := l.Find(term, 0); len(offsets) != 2 || err != nil {
			t.Errorf("found entries %v, %v; want the report's and its repeat's", offsets, err)
		}
	}
	stop()
	l, err = Open(f.Options)
	labtest.Must(t, err)
	defer l.Close()
	if !seen(l, r) {
		t.Error("forgotten in a restart")
	}
}

func TestRebuildCountsOnceThoughInterrupted(t *testing.T) {
	f := newFixture(t)
	reports := f.write(0, 1000)
	for range 4 {
		l, stop := f.start()
		var before int64
		l.locked(func(x *index) { before = x.progress.PartNext })
		labtest.Eventually(t, "progress", func() bool {
			p := l.index.snapshot()
			return p.Done || p.PartNext != before
		})
		if newest, oldest := reports[len(reports)-1], reports[0]; seen(l, oldest) && !seen(l, newest) {
			t.Error("the oldest part came first")
		}
		stop()
	}
	l, _ := f.start()
	f.holds(l, append(reports, f.write(1000, 10)...))
	if !l.State().Whole {
		t.Errorf("got %+v, want the whole journal", l.State())
	}
}

func TestASegmentRolloverIsNoLoss(t *testing.T) {
	f := newFixture(t)
	f.Journal.Stream = "small"
	_, err := f.channel.QueueDeclare("small", true, false, false, false,
		amqp.Table{"x-queue-type": "stream", "x-stream-max-segment-size-bytes": 5000})
	labtest.Must(t, err)
	l, stop := f.start()
	var reports []*envelope.Report
	for i := range 6 {
		reports = append(reports, f.write(20*i, 20)...)
	}
	f.holds(l, reports)
	if !l.State().Whole {
		t.Errorf("followed: got %+v, want the whole journal", l.State())
	}
	stop()

	f.Dir = t.TempDir()
	l, _ = f.start()
	if f.holds(l, reports); !l.State().Whole {
		t.Errorf("rebuilt: got %+v, want the whole journal", l.State())
	}

	var hole int64
	end, err := f.Journal.Mark(t.Context())
	labtest.Must(t, err)
	labtest.Must(t, f.Journal.Each(t.Context(), journal.Oldest(), func(e *journal.Entry) (bool, error) {
		if e.Offset > hole {
			return false, nil
		}
		hole++
		return e.ID != end.ID, nil
	}))
	if hole > end.Offset {
		t.Fatal("the broker skipped no offset")
	}
	f.Dir = t.TempDir()
	l, err = Open(f.Options)
	labtest.Must(t, err)
	defer l.Close()
	l.index.progress.Low = hole + 2
	labtest.Must(t, l.index.readPart(t.Context(), l.index.snapshot(), 2))
	if l.index.snapshot().Done {
		t.Error("a part that starts at a skipped offset ended the rebuild")
	}
}

func TestRebuiltAfterDamage(t *testing.T) {
	overwrite := func(pattern string) func(*fixture) {
		return func(f *fixture) {
			files, _ := filepath.Glob(filepath.Join(f.Dir, pattern))
			if len(files) == 0 {
				f.Fatal("nothing to damage")
			}
			for _, file := range files {
				labtest.Must(f.T, os.WriteFile(file, []byte(strings.Repeat("x", 999)), 0o600))
			}
		}
	}
	for name, damage := range map[string]func(*fixture){
		"tables": overwrite("*.sst"), "manifest": overwrite("MANIFEST*"), "format": overwrite("FORMAT"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			reports := f.write(0, 20)
			l, stop := f.start()
			f.holds(l, reports)
			stop()
			damage(f)
			l, _ = f.start()
			f.holds(l, reports)
		})
	}
}

func TestRebuiltWhileRunning(t *testing.T) {
	f := newFixture(t)
	reports := f.write(0, 20)
	l, _ := f.start()
	f.holds(l, reports)
	labtest.Must(t, os.Rename(f.Dir, f.Dir+".gone")) // RemoveAll could meet the files of the rebuild that it sets off.
	labtest.Eventually(t, "a new folder", func() bool { _, err := os.Stat(f.Dir); return err == nil })
	f.holds(l, reports)
}

func TestRebuiltForAnotherJournal(t *testing.T) {
	f := newFixture(t)
	reports := f.write(0, 5)
	l, stop := f.start()
	f.holds(l, reports)
	stop()
	f.newJournal()
	reports = f.write(100, 30)
	l, _ = f.start()
	f.holds(l, reports)
}

func TestRetentionLeavesNothing(t *testing.T) {
	f := newFixture(t)
	reports := f.write(0, 20)
	l, _ := f.start()
	f.holds(l, reports)
	x := l.index
	labtest.Must(t, x.update(func(p *progress) error {
		p.Run.Begun -= 48 * hourSeconds
		return x.prune(time.Now().Add(48 * time.Hour))
	}))
	labtest.Must(t, x.scan(nil, nil, func(key, value []byte) error {
		if key[0] != keyProgress && (key[0] != keySeries || strings.Contains(string(value), "BEFZ")) {
			return fmt.Errorf("%q is left", key)
		}
		return nil
	}))
}

func TestRefusedAndLeftUntouched(t *testing.T) {
	o := Options{Dir: t.TempDir(), Catalog: catalog.Builtin()}
	l, err := Open(o)
	labtest.Must(t, err)
	if _, err := Open(o); err == nil || !strings.Contains(err.Error(), "another server") {
		t.Errorf("opened twice: %v", err)
	}
	labtest.Must(t, l.Close())
	labtest.Must(t, os.WriteFile(filepath.Join(o.Dir, "FORMAT"), []byte("2\n"), 0o600))
	before, _ := filepath.Glob(o.Dir + "/*")
	_, err = Open(o)
	after, _ := filepath.Glob(o.Dir + "/*")
	if err == nil || !strings.Contains(err.Error(), "format 2") || !slices.Equal(before, after) {
		t.Errorf("got %v, and files %v from %v", err, after, before)
	}
}

func TestHeartbeats(t *testing.T) {
	start := time.Now()
	hear := func(a Agent, install string, clock, at int) Agent {
		h := &envelope.Heartbeat{Install: install, Clock: start.Add(time.Duration(clock) * time.Second)}
		return a.hear(h, start.Add(time.Duration(at)*time.Second))
	}
	right := hear(Agent{}, "a", 0, 0)
	if a := hear(hear(right, "a", 60, 600), "a", 120, 600); a.ClockError != 0 {
		t.Errorf("heartbeats that waited in a queue gave a clock error of %s", a.ClockError)
	}
	if a := hear(hear(right, "a", 0, 60), "a", 60, 120); a.ClockError != -time.Minute {
		t.Errorf("a clock set back a minute gave %s", a.ClockError)
	}
	behind := func(a Agent, clock int) Agent {
		h := &envelope.Heartbeat{Install: "a", Clock: start.Add(time.Duration(clock) * time.Second)}
		h.Waiting, h.Oldest = 1200, start
		return a.hear(h, h.Clock.Add(8*time.Second))
	}
	if a := behind(behind(right, 60), 120); a.ClockError != 0 {
		t.Errorf("heartbeats behind a backlog gave a clock error of %s", a.ClockError)
	}
	replaced := hear(hear(right, "b", 60, 60), "b", 120, 120)
	if !replaced.Twin.IsZero() || hear(replaced, "a", 130, 130).Twin.IsZero() {
		t.Error("a new PC must not count as a twin, and two in turn must")
	}
}

func idle(t *testing.T) *Ledger {
	t.Helper()
	l, err := Open(Options{Dir: t.TempDir(), Catalog: catalog.Builtin(), Retention: 72 * time.Hour})
	labtest.Must(t, err)
	t.Cleanup(func() { labtest.Must(t, l.Close()) })
	return l
}

func TestADeadStationStaysWhileItsMissedDaysAreHeld(t *testing.T) {
	l, day := idle(t), func(n int64) int64 { return (20_000 + n) * daySeconds }
	x := l.index
	x.enter(x.codes[hourly], &envelope.Header{Station: "58001"}, day(0), true, false)
	for n, want := range []Series{
		{Source: "58001"},
		{Source: "58001", Until: day(4)},
		{Source: "58001", Until: day(4)},
		{Source: "58001", Until: day(4)},
		{},
	} {
		labtest.Must(t, x.prune(time.Unix(day(int64(n)), 0)))
		labtest.Must(t, x.commit())
		if got := l.Series()[hourly][0]; got.Source != want.Source || got.Until != want.Until {
			t.Errorf("holding from day %d: got %+v, want %+v", n, got, want)
		}
	}
}

func TestQuarantinedHeadersHaveALimitOfTheirOwn(t *testing.T) {
	x := idle(t).index
	enter := func(station int, arrived bool) bool {
		_, ok := x.enter(x.codes[hourly], &envelope.Header{Station: fmt.Sprint(station)}, daySeconds, arrived, !arrived)
		return ok
	}
	for station := range maxUnproven + 5 {
		if got := enter(station, false); got != (station < maxUnproven) {
			t.Fatalf("station %d entered: %v", station, got)
		}
	}
	if !enter(-1, true) || enter(-2, false) || !enter(0, true) || !enter(-2, false) {
		t.Error("a delivered report must always count, and free the place that quarantine took")
	}
}

func seen(l *Ledger, r *envelope.Report) bool { return l.Seen(r, r.Identity()) }
