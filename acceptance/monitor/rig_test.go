// Package monitor_test tries monitoring with the real programs, brokers and browser.
package monitor_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const hourly = "A.0001.0044.R001"

// newLab returns a lab with a station list, if one is given, and no server running.
func newLab(t *testing.T, list, settings string) *lab.Lab {
	t.Helper()
	if list != "" {
		path := filepath.Join(t.TempDir(), "stations.csv")
		labtest.Must(t, os.WriteFile(path, []byte(list), 0o600))
		settings = fmt.Sprintf("stations = %q\n%s", path, settings)
	}
	programs := func(name string) string { return labtest.Program(t, name) }
	l, err := lab.New(t.TempDir(), programs, labtest.Vhost(t), labtest.Vhost(t), lab.Options{Settings: settings})
	labtest.Must(t, err)
	t.Cleanup(func() {
		l.Close()
		for _, s := range slices.Concat(l.Province.Servers, l.National.Servers) {
			if t.Failed() {
				t.Logf("%s said:\n%s", s.Name, s.Tail())
			}
		}
	})
	return l
}

func start(t *testing.T, tier *lab.Tier) *lab.Server {
	t.Helper()
	s, err := tier.StartServer()
	labtest.Must(t, err)
	labtest.Eventually(t, "a ledger that holds the whole journal", func() bool {
		ready, _ := fetch(s.HTTP + "/readyz")
		_, status := fetch(s.HTTP + "/api/v1/status")
		return ready == http.StatusOK && strings.Contains(status, `"rebuilding":false`)
	})
	return s
}

func fetch(url string) (status int, body string) {
	response, err := http.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func get[T any](t *testing.T, s *lab.Server, path string) (result T) {
	t.Helper()
	status, body := fetch(s.HTTP + "/api/v1/" + path)
	if err := json.Unmarshal([]byte(body), &result); status != http.StatusOK || err != nil {
		t.Fatalf("%s: %d %s %v", path, status, body, err)
	}
	return result
}

func metctl(t *testing.T, s *lab.Server, verb string, args ...string) string {
	t.Helper()
	return labtest.Run(t, "metctl", append([]string{verb, "--server", s.HTTP}, args...)...)
}

// runStatus runs a verb whose exit status depends on the alarms.
func runStatus(t *testing.T, s *lab.Server) labtest.Result {
	t.Helper()
	return labtest.Try(t, "metctl", "status", "--server", s.HTTP)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func report(station string, observed, sent time.Time) *envelope.Report {
	name := "Z_SURF_I_" + station + "_" + envelope.FormatOTime(observed) + "_O_AWS_FTM.BIN"
	r := &envelope.Report{
		Key:  envelope.RoutingKey(station, "NATIONAL", "SURF", hourly),
		Body: []byte("body of " + name),
		Header: envelope.Header{
			Code:     hourly,
			Station:  station,
			Centre:   lab.Centre,
			OTime:    envelope.FormatOTime(observed),
			FileName: name,
		},
	}
	if err := r.Seal(sent); err != nil {
		panic(err)
	}
	return r
}

func endpoint(t *testing.T, tier *lab.Tier) (e broker.Endpoint) {
	labtest.Must(t, e.URLs.UnmarshalText([]byte(tier.AMQP)))
	return e
}

func publish(t *testing.T, tier *lab.Tier, reports ...*envelope.Report) {
	t.Helper()
	var msgs []broker.Message
	for _, r := range reports {
		msgs = append(msgs, broker.Message{Exchange: lab.Exchange, Key: r.Key, Publishing: r.Publishing(envelope.Raw)})
	}
	labtest.Must(t, endpoint(t, tier).Send(t.Context(), msgs...))
}

func consume(t *testing.T, tier *lab.Tier, queue string) <-chan amqp.Delivery {
	t.Helper()
	deliveries, err := labtest.Channel(t, tier.AMQP).Consume(queue, "", true, false, false, false, nil)
	labtest.Must(t, err)
	return deliveries
}

// A script is a past that a server finds in its journal, as no test can wait a day.
type script []*journal.Entry

func (s *script) add(at time.Time, kind journal.Kind, reports ...*envelope.Report) *journal.Entry {
	e := journal.NewEntry(kind, reports...)
	e.Time, *s = at, append(*s, e)
	return e
}

func (s *script) hear(at time.Time, h envelope.Heartbeat) {
	h.Centre, h.Version, h.Clock = lab.Centre, "v1.0.0", cmp.Or(h.Clock, at)
	s.add(at, journal.Heard).Heartbeats = []*envelope.Heartbeat{&h}
}

func (s script) write(t *testing.T, tier *lab.Tier) {
	t.Helper()
	slices.SortStableFunc(s, func(a, b *journal.Entry) int { return a.Time.Compare(b.Time) })
	labtest.Must(t, journal.Journal{Endpoint: endpoint(t, tier), Stream: "S.OBS.JOURNAL"}.Write(t.Context(), s...))
}
