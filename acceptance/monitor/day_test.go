package monitor_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/monitor"
)

// scriptedDay is a province in which each station has a trouble of its own.
func scriptedDay(t *testing.T) (l *lab.Lab, date string) {
	day := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -2)
	date = day.Format(time.DateOnly)
	l = newLab(t, strings.ReplaceAll(`station,name,lat,lon,data,to,excused,via
58001,repeats,26,119,A.0001.0044.R001,DAY
58002,no file,26,118,A.0001.0044.R001,DAY
58003,silent,25,119,,DAY
58004,=1+1,25,118,,DAY
58005,slow clock,24,118,,DAY
58006,excused,24,117,,DAY,DAY 10:00 ~ 12:00
58007,backlog,27,118,,DAY
58008,packed,27,119,,DAY,,BEFZ
BEFZ,,,,A.0001.0044.R001,DAY
`, "DAY", date), "")

	var s script
	s.add(day.Add(-time.Minute), journal.Marker)
	for hour := range 24 {
		slot := day.Add(time.Duration(hour) * time.Hour)
		for _, station := range strings.Fields("58001 58002 58003 58004 58005 58006 58007 BEFZ") {
			s.playHour(station, slot)
		}
	}
	s.hear(time.Now(), envelope.Heartbeat{Sender: "58002"})
	s.hear(time.Now(), envelope.Heartbeat{Sender: "58007", Waiting: 2})
	s.write(t, l.Province)
	return l, date
}

func (s *script) playHour(station string, slot time.Time) {
	sent, clock, first, second := slot.Add(time.Minute), time.Duration(0), 300*time.Millisecond, 1200*time.Millisecond
	at := fmt.Sprintf("%s %02d", station, slot.Hour())
	switch at {
	case "58002 05",
		"58002 06",
		"58003 20",
		"58003 21",
		"58003 22",
		"58003 23",
		"58006 10",
		"58006 11",
		"58006 12",
		"58007 22",
		"58007 23",
		"BEFZ 15":
		return
	case "58004 07":
		first = 20 * time.Minute
	case "58004 08":
		second = 20 * time.Minute
	}
	if station == "58005" {
		clock = -10 * time.Minute
	}
	r := report(station, slot, sent.Add(clock))
	if station == "BEFZ" {
		r.Station, r.OTime = "", envelope.FormatOTime(sent)
	} else {
		s.hear(slot.Add(time.Second), envelope.Heartbeat{Sender: station, Clock: slot.Add(time.Second + clock)})
	}
	if at == "58006 13" {
		s.add(sent, journal.Quarantined).Rejections = []journal.Rejection{
			{ID: "q1", Reason: "wrong digest", Header: r.Header},
		}
		return
	}
	r.RelayTime = envelope.FormatStamp(sent.Add(first))
	s.add(sent.Add(first), journal.Delivered, r)
	if at != "58004 09" {
		s.add(sent.Add(first+second), journal.Uplinked, r)
	}
	switch at {
	case "58001 03":
		s.add(sent.Add(time.Minute), journal.Repeated, r, r)
	case "58001 04":
		correction := report(station, slot, sent.Add(30*time.Minute))
		correction.BBB = "CCA"
		s.add(sent.Add(30*time.Minute+first), journal.Delivered, correction)
	}
}

func TestScriptedDay(t *testing.T) {
	t.Parallel()
	l, date := scriptedDay(t)
	want := api.Counts{
		Expected:    189,
		Arrived:     178,
		OnTime:      176,
		Late:        2,
		Missing:     11,
		Corrected:   1,
		Repeated:    2,
		Local:       179,
		LocalOnTime: 178,
	}
	check := func(s *lab.Server) {
		t.Helper()
		for _, path := range []string{
			"counts?by=station", "counts?by=centre", "counts?by=code", "counts?by=hour", "rates?by=station",
			"rates?by=month",
		} {
			if got := get[api.Table](t, s, path+"&period="+date).Total.Counts; got != want {
				t.Errorf("%s: got %+v\nwant %+v", path, got, want)
			}
		}
		causes := map[api.Cause]int{"no-file": 2, "silent": 5, "uplink": 1, "quarantined": 1, "backlog": 2}
		got := get[api.Missing](t, s, "missing?period="+date)
		if !maps.Equal(got.Causes, causes) || len(got.Reports) != 11 || got.StationCount != 6 {
			t.Errorf("missing: got %+v, want %v", got, causes)
		}
		grid := map[string]string{}
		for _, row := range get[monitor.Grid](t, s, "grid?period="+date).Rows {
			grid[row.Key] = row.States
		}
		for station, states := range map[string]string{
			"58004": "ooooooollmoooooooooooooo", "58005": strings.Repeat("o", 24), "58006": "oooooooooo...moooooooooo",
			"58008": strings.Repeat("n", 24),
		} {
			if grid[station] != states {
				t.Errorf("%s: got %s, want %s", station, grid[station], states)
			}
		}
		// Of 180 deliveries, 24 bear the slow clock and one took 20 minutes.
		// Of 178 confirms, two took 20 minutes in all.
		hops := get[monitor.Traffic](t, s, "traffic?period="+date).Hops
		if h := hops[0]; h.Measured != 156 || h.WrongClock != 24 || h.Within1s != 99.35 {
			t.Errorf("got %+v", h)
		}
		if h := hops[2]; h.Measured != 154 || h.WrongClock != 24 || h.Within1s != 0 || h.Within2s != 98.70 {
			t.Errorf("got %+v", h)
		}
	}

	s := start(t, l.Province)
	check(s)
	t.Run("commands", func(t *testing.T) { commands(t, s, date) })
	totals := journal.Journal{Endpoint: endpoint(t, l.Province), Stream: "S.OBS.TOTALS"}
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	labtest.Must(t, totals.Each(ctx, journal.Oldest(), func(e *journal.Entry) (bool, error) {
		return e.Kind == journal.Marker, nil
	}))

	s.Kill()
	s = start(t, l.Province) // With an empty ledger.
	check(s)

	s.Kill()
	labtest.Must(t, lab.Done(l.Province.API().DeleteQueue(l.Province.Vhost(), "S.OBS.JOURNAL")))
	labtest.Run(t, "metctl", append([]string{"topology", "apply", "--tier", "province"}, l.Province.Flags()...)...)
	s = start(t, l.Province)
	if got := get[api.Table](t, s, "rates?period="+date).Total.Counts; got != want {
		t.Errorf("with no journal and no ledger: got %+v\nwant %+v", got, want)
	}
}

func commands(t *testing.T, s *lab.Server, date string) {
	contains(t, runStatus(t, s).Stdout, "OBS, active", "8 expected, 1 not measurable")
	contains(t, metctl(t, s, "missing", "--from", date, "--to", date),
		"58002 "+hourly+" "+date+"T05:00:00Z BEFZ no-file", "11 reports of 6 stations")
	contains(t, metctl(t, s, "missing", "--from", date+" 13:00", "--to", date+" 14:00", "--zone", "beijing"),
		"2 reports of 1 stations")
	contains(t, metctl(t, s, "rates", date), "58004 24 23 21 2 1 0 0 95.83% 87.50% 24")
	contains(t, metctl(t, s, "trace", "58001", date, "04:00"), "BBB CCA", "uplinked "+date+"T04:01:01.500Z")
	contains(t, metctl(t, s, "trace", "58006@"+date+"T13"), "quarantined", "wrong digest")

	file := filepath.Join(t.TempDir(), "out")
	name := "Z_SURF_I_58001_" + strings.ReplaceAll(date, "-", "") + "030000_O_AWS_FTM.BIN"
	contains(t, metctl(t, s, "trace", "--save", file, name), "repeated")
	if body, _ := os.ReadFile(file); string(body) != "body of "+name {
		t.Errorf("saved %q", body)
	}
	r := labtest.Try(t, "metctl", "trace", "--server", s.HTTP, "58002", date, "05:00")
	if r.Status != 1 || !strings.Contains(r.Stderr, "no such report") {
		t.Errorf("a trace of a missing report: %+v", r)
	}

	metctl(t, s, "rates", "--out", file+".csv", date)
	text, _ := os.ReadFile(file + ".csv")
	contains(t, string(text), "58004,'=1+1,BEFZ,24,23,21,2,1,0,0,95.83,87.5,24,23")
	metctl(t, s, "rates", "--station", "58004", "--out", file+".xlsx", date)
	book, err := excelize.OpenFile(file + ".xlsx")
	labtest.Must(t, err)
	rows, _ := book.GetRows("Sheet1")
	formula, _ := book.GetCellFormula("Sheet1", "B2")
	if formula != "" || strings.Join(rows[1][:4], " ") != "58004 =1+1 BEFZ 24" {
		t.Errorf("got the rows %q and the formula %q", rows, formula)
	}
}
