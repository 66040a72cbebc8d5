package monitor_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestReplay(t *testing.T) {
	t.Parallel()
	slot := time.Now().UTC().Truncate(time.Hour).Add(-time.Hour)
	at := slot.Format(time.RFC3339)
	l := newLab(t, "station,centre,lat,lon\n58001,BEFZ,26,119\n58002,BEFZ,24,118\n58003,BEFZ,25,117\n"+
		"58457,BEHZ,30,120\n", "")
	// The province has 58002's report, which never went up. Nobody has 58003's.
	lost, live := report("58002", slot, slot), report("58001", slot, time.Now())
	var past script
	past.add(slot, journal.Delivered, lost)
	past.write(t, l.Province)
	national, province := start(t, l.National), start(t, l.Province)
	micaps, cimiss := consume(t, l.National, lab.MICAPSQueue), consume(t, l.National, lab.CIMISSQueue)
	next := func(from <-chan amqp.Delivery, want *envelope.Report) *envelope.Report {
		t.Helper()
		d := labtest.Receive(t, want.FileName, from)
		r, err := envelope.FromDelivery(&d)
		if err != nil || r.UUID != want.UUID || r.Key != want.Key || !bytes.Equal(r.Body, want.Body) ||
			(from == cimiss) != bytes.HasPrefix(d.Body, []byte("Ver=")) {
			t.Fatalf("got %+v, %v; want %s", d, err, want.FileName)
		}
		return r
	}
	replay := func(s *lab.Server, args ...string) (result api.Replayed) {
		t.Helper()
		labtest.Must(t, json.Unmarshal([]byte(metctl(t, s, "replay", append(args, "--json")...)), &result))
		return result
	}
	publish(t, l.Province, live)
	next(micaps, live)
	next(cimiss, live)
	labtest.Eventually(t, "the report in the national counts", func() bool {
		return get[api.Missing](t, national, "missing?period="+at).Count == 3
	})

	causes := get[api.Missing](t, national, "missing?period="+at).Causes
	if causes[api.CauseUnknown] != 3 {
		t.Errorf("with no heartbeats, got the causes %v", causes)
	}
	request := filepath.Join(t.TempDir(), "request.csv")
	metctl(t, national, "missing", "--from", at, "--to", at, "--out", request)
	r := replay(province, "--upstream", request)
	if r.Sent != 1 || len(r.NotHeld) != 1 || r.NotHeld[0].Station != "58003" || r.OtherCentres != 1 {
		t.Errorf("got %+v", r)
	}
	if r := next(micaps, lost); r.Lane != envelope.LaneBacklog || r.Resend != "" {
		t.Errorf("got %+v", r.Header)
	}
	next(cimiss, lost)

	// A queue gets its own form, and no other queue gets anything.
	if r := replay(national, "--from", "3h", "--queue", lab.CIMISSQueue, "--filter", "station.lat < 25"); r.Sent != 1 {
		t.Errorf("got %+v", r)
	}
	next(cimiss, lost)
	for want, args := range map[int][]string{
		0: {"--from", at, "--to", at, "--by", "arrival"},
		1: {"--from", at, "--station", "58001,58003", "--code", hourly},
		2: {"--from", at, "--to", at},
	} {
		if r := replay(national, append(args, "--queue", "MICAPS", "--dry-run")...); r.Sent != want {
			t.Errorf("%v: got %+v, want %d", args, r, want)
		}
	}

	// What the national centre has had passes its repeat filter again.
	replay(province, "--from", at, "--station", "58001", "--upstream", "--resend")
	if r := next(micaps, live); r.Resend == "" {
		t.Errorf("got %+v", r.Header)
	}

	for want, args := range map[string][]string{
		"no queue or subscription": {"--from", "1h", "--queue", "Q.NONE"},
		"the server's own":         {"--from", "1h", "--queue", lab.IngestQueue},
		"no uplink":                {"--from", "1h", "--upstream"},
		"year first":               {"--from", "01/02/2027", "--queue", "MICAPS"},
		"start is before its end":  {"--from", "1h", "--to", "2h", "--queue", "MICAPS"},
		"cts2":                     {"--from", "1h", "--form", "xml", "--queue", "MICAPS"},
	} {
		r := labtest.Try(t, "metctl", append([]string{"replay", "--server", national.HTTP}, args...)...)
		if r.Status != 1 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%v: got %+v, want %q", args, r, want)
		}
	}
	err := os.WriteFile(request, []byte(metctl(t, national, "missing", "--from", at, "--to", at)), 0o600)
	if err != nil || len(replay(province, "--upstream", request).NotHeld) != 1 {
		t.Errorf("the printed table was not read as a request: %v", err)
	}
}

func TestLiveReportsPassAReplay(t *testing.T) {
	t.Parallel()
	const count = 1500
	l := newLab(t, "", "")
	slot := time.Now().Truncate(time.Hour).Add(-time.Hour)
	var reports []*envelope.Report
	for i := range count {
		reports = append(reports, report(fmt.Sprint(50000+i), slot, slot))
	}
	var past script
	past.add(slot, journal.Delivered, reports...)
	past.write(t, l.National)
	s := start(t, l.National)
	ch := labtest.Channel(t, l.National.AMQP)
	labtest.Must(t, ch.Qos(5, 0, false))
	deliveries, err := ch.Consume(lab.MICAPSQueue, "", false, false, false, false, nil)
	labtest.Must(t, err)
	labtest.Start(t, "metctl", "replay", "--server", s.HTTP, "--from", "3h", "--queue", lab.MICAPSQueue)

	// The consumer takes nothing until a live report has been dispatched behind the replay's first.
	first := labtest.Receive(t, "the replay", deliveries)
	live := report("58847", slot, time.Now())
	publish(t, l.National, live)
	labtest.Eventually(t, "its dispatch", func() bool {
		return len(get[api.Trace](t, s, "trace?id="+live.UUID).Reports) == 1
	})
	labtest.Must(t, first.Ack(false))
	for ahead := 1; ahead <= count; ahead++ {
		d := labtest.Receive(t, "every report", deliveries)
		if labtest.Must(t, d.Ack(false)); d.MessageId == live.UUID && ahead > 300 {
			t.Errorf("the live report waited behind %d", ahead)
		}
	}
}
