package monitor

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/stationlist"
	"github.com/metrelay/metrelay/topology"
)

const minutely = "A.0001.0043.R001"

func arrival(station, centre, code string, observed time.Time, delay time.Duration) *journal.Entry {
	h := envelope.Header{
		Sender:   station,
		Station:  station,
		Centre:   centre,
		Code:     code,
		OTime:    envelope.FormatOTime(observed),
		FileName: "f",
	}
	if station == centre {
		h.Station = ""
	}
	r := &envelope.Report{Header: h, Key: "R." + station, Body: []byte("x")}
	if err := r.Seal(observed); err != nil {
		panic(err)
	}
	e := journal.NewEntry(journal.Delivered, r)
	e.Time = observed.Add(delay)
	return e
}

// national returns a national topic whose journal holds the entries.
func national(t *testing.T, list string, entries []*journal.Entry) *Topic {
	t.Helper()
	t.Parallel()
	vhost, j := labtest.Vhost(t), journal.Journal{Stream: "S"}
	labtest.Must(t, j.Endpoint.URLs.UnmarshalText([]byte(vhost.AMQP)))
	_, err := labtest.Channel(t, vhost.AMQP).QueueDeclare("S", true, false, false, false,
		amqp.Table{"x-queue-type": "stream"})
	labtest.Must(t, err)
	slices.SortFunc(entries, func(a, b *journal.Entry) int { return a.Time.Compare(b.Time) })
	labtest.Must(t, j.Write(t.Context(), entries...))
	topic := &Topic{
		Names:    topology.Topic{Name: "OBS"}.Names(topology.National),
		Main:     true,
		Stations: &stationlist.Source{},
		Active:   func() bool { return true },
		Outage:   noOutage,
	}
	if list != "" {
		path := filepath.Join(t.TempDir(), "list")
		labtest.Must(t, os.WriteFile(path, []byte(list), 0o600))
		topic.Stations, err = stationlist.Open(path, "", catalog.Builtin(), zerolog.Nop())
		labtest.Must(t, err)
	}
	topic.Ledger, err = ledger.Open(ledger.Options{
		Dir:       t.TempDir(),
		Journal:   j,
		Catalog:   catalog.Builtin(),
		National:  true,
		Retention: 72 * time.Hour,
	})
	labtest.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- errors.Join(topic.Ledger.Run(ctx), topic.Ledger.Close()) }()
	t.Cleanup(func() { cancel(); labtest.Must(t, <-done) })
	labtest.Eventually(t, "the ledger", func() bool { s := topic.Ledger.State(); return s.Following && !s.Rebuilding })
	return topic
}

func hoursAgo(n int) time.Time {
	return time.Now().UTC().Truncate(time.Hour).Add(-time.Duration(n) * time.Hour)
}

// fate is what became of one expected report.
type fate struct {
	at            time.Time
	arrived, late bool
}

// countOneByOne returns the counts for the period of q, and the times of the missing reports.
func countOneByOne(owed []fate, q Query) (api.Counts, []time.Time) {
	var want api.Counts
	var missing []time.Time
	for _, f := range owed {
		switch {
		case f.at.Before(q.From) || !f.at.Before(q.To):
		case !f.arrived:
			want.Missing, missing = want.Missing+1, append(missing, f.at)
		case f.late:
			want.Arrived++
		default:
			want.Arrived, want.OnTime = want.Arrived+1, want.OnTime+1
		}
	}
	want.Local, want.LocalOnTime = want.Arrived, want.OnTime
	want.Derive()
	return want, missing
}

func TestCountsAgreeWithCountingOneByOne(t *testing.T) {
	random, start := rand.New(rand.NewPCG(1, 2)), hoursAgo(6)
	at := func(minute int) time.Time { return start.Add(time.Duration(minute) * time.Minute) }
	var owed []fate
	var entries []*journal.Entry
	list := "station,data,from,to,excused\n"
	for i := range 8 {
		station := fmt.Sprint(58000 + i)
		code, every := []string{minutely, "A.0001.0049.R001", nationalHourly}[i%3], []int{1, 5, 60}[i%3]
		from, to, off := random.IntN(60), 240-random.IntN(60), random.IntN(200)
		spell := func(minute int) string { return at(minute).Format(time.RFC3339) }
		list += fmt.Sprintf("%s,%s,%s,%s,", station, code, spell(from), spell(to))
		if excused := i%2 == 0; excused {
			list += spell(off) + " ~ " + spell(off+30)
		} else {
			off = 999
		}
		list += "\n"
		for minute := 0; minute < 240; minute += every {
			f := fate{at(minute), minute == 0 || random.IntN(5) > 0, random.IntN(5) == 0}
			if f.arrived {
				entries = append(entries,
					arrival(station, "BEFZ", code, f.at, map[bool]time.Duration{true: 6 * time.Minute}[f.late]))
			}
			if minute >= from && minute <= to && (minute < off || minute > off+30) {
				owed = append(owed, f)
			}
		}
	}
	topic := national(t, list, entries)
	for range 200 {
		q := Query{From: start.Add(time.Duration(random.IntN(15000)-600) * time.Second), Limit: 1 + random.IntN(50)}
		q.To = q.From.Add(time.Duration(1+random.IntN(9000)) * time.Second)
		want, newest := countOneByOne(owed, q)
		if got, err := topic.Counts(q, "station"); err != nil || got.Total.Counts != want {
			t.Fatalf("%s to %s: got %+v, %v; want %+v", q.From, q.To, got.Total.Counts, err, want)
		}
		slices.SortFunc(newest, func(a, b time.Time) int { return b.Compare(a) })
		missing, err := topic.Missing(q)
		sameTime := func(g api.Gap, at time.Time) bool { return g.Time.Equal(at) }
		if err != nil || !slices.EqualFunc(missing.Reports, page(newest, q), sameTime) {
			t.Fatalf("%s to %s: got %+v, %v; want %v", q.From, q.To, missing.Reports, err, newest)
		}
	}
}

func states(t *testing.T, topic *Topic) string {
	t.Helper()
	grid, err := topic.Grid(Query{From: hoursAgo(4), To: hoursAgo(0), Limit: 100})
	labtest.Must(t, err)
	rows := map[string]string{}
	for _, row := range grid.Rows {
		rows[row.Key] = row.States
	}
	return fmt.Sprint(rows)
}

func network() (entries []*journal.Entry) {
	for station, hours := range map[string][]int{
		"58001": {4, 3, 2, 1}, "58002": {3, 1}, "58457": {4, 3}, "58458": {4, 3}, "BENC": {4, 3, 2, 1},
	} {
		for _, n := range hours {
			centre := map[string]string{"580": "BEFZ", "584": "BEHZ", "BEN": "BENC"}[station[:3]]
			entries = append(entries, arrival(station, centre, nationalHourly, hoursAgo(n), time.Minute))
		}
	}
	// An extra report at twenty past does not stand in for the hour's.
	return append(entries, arrival("58002", "BEFZ", nationalHourly, hoursAgo(2).Add(20*time.Minute), 0))
}

func TestWithNoListTheHeardAreExpected(t *testing.T) {
	topic := national(t, "", network())
	if got, want := states(t, topic), "map[58001:oooo 58002:.omo 58457:oomm 58458:oomm BENC:oooo]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	missing, err := topic.Missing(Query{From: hoursAgo(4), To: hoursAgo(0)})
	if got := fmt.Sprint(missing.Causes); err != nil || got != "map[unknown:1 uplink:4]" {
		t.Errorf("a silent centre's reports must be blamed on its uplink: got %s, %v", got, err)
	}
}

func TestListDecidesAndIsReadAgain(t *testing.T) {
	const list = "station,centre\n58001,BEFZ\n58009,BEFZ\n58606,BENC\n"
	topic := national(t, list, network())
	if got, want := states(t, topic), "map[58001:oooo 58009:mmmm 58606:nnnn BENC:oooo]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	alarms := alarm.NewSet(zerolog.Nop())
	go func() { _ = topic.Stations.Watch(t.Context(), alarms) }()
	labtest.Must(t, os.WriteFile(topic.Stations.Path, []byte(list+"58002,nowhere\n"), 0o600))
	labtest.Eventually(t, "an alarm for the mistake", func() bool { return len(alarms.List()) == 1 })
	if topic.Stations.List().Find("58001") == nil {
		t.Error("the last good list was dropped")
	}
	labtest.Must(t, os.WriteFile(topic.Stations.Path, []byte(list+"58002,BEFZ\n"), 0o600))
	labtest.Eventually(t, "the mended list", func() bool {
		return len(alarms.List()) == 0 && strings.Contains(states(t, topic), "58002:momo")
	})
}

func TestFurtherTopicExpectsOnlyTheCodesItCarries(t *testing.T) {
	topic := national(t, "station,data\n58001,"+minutely+"\n58002,"+nationalHourly+"\n", network())
	topic.Main = false
	if got, want := states(t, topic), "map[58001:nnnn 58002:momo BENC:oooo]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestALedgerThatIsBehindSaysSo(t *testing.T) {
	topic := national(t, "", network())
	q := Query{From: hoursAgo(4), To: time.Now()}
	if missing, err := topic.Missing(q); err != nil || missing.Partial {
		t.Errorf("a whole ledger gave %+v, %v", missing.Coverage, err)
	}
	state := ledger.State{Head: journal.Position{Time: hoursAgo(1)}, Since: hoursAgo(3)}
	got, want := coverage(state, q.From), (api.Coverage{Partial: true, Since: hoursAgo(3), Until: hoursAgo(1)})
	if got != want || !present(state).Equal(hoursAgo(1)) {
		t.Errorf("got %+v up to %s, want %+v", got, present(state), want)
	}
	unread, err := ledger.Open(ledger.Options{Dir: t.TempDir(), Catalog: catalog.Builtin(), Retention: time.Hour})
	labtest.Must(t, err)
	defer unread.Close()
	topic = &Topic{Stations: &stationlist.Source{}, Ledger: unread, Outage: noOutage}
	topic.totals.loaded.Store(true)
	missing, missingErr := topic.Missing(q)
	rates, err := topic.Rates(q, "day")
	if err := errors.Join(missingErr, err); err != nil || missing.Caveat() == "" || rates.Caveat() == "" {
		t.Errorf("an unread ledger gave %+v and %+v, %v", missing.Coverage, rates.Coverage, err)
	}
}
