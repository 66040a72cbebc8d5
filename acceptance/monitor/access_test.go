package monitor_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

func TestLoginsOverHTTPS(t *testing.T) {
	t.Parallel()
	l := newLab(t, "", "")
	address := fmt.Sprint("localhost:", lab.FreePort())
	run := append([]string{"run", "--state", t.TempDir()}, l.National.Flags()...)
	r := labtest.Try(t, "national-ingest", append(run, "--http-listen", "0.0.0.0:0")...)
	if r.Status != 1 || !strings.Contains(r.Stderr, "add a login") {
		t.Errorf("off loopback with no login: %+v", r)
	}
	files, err := lab.NewTLS(t.TempDir())
	labtest.Must(t, err)
	ca, cert, key := files.CA, files.ServerCert, files.ServerKey
	server := labtest.Start(t, "national-ingest",
		append(run, "--http-listen", address, "--http-cert", cert, "--http-key", key,
			"--http-readers", "night:shift-secret", "--http-operators", "chief:other-secret")...)
	ask := func(login string, args ...string) labtest.Result {
		return labtest.Try(t, "metctl", append(args, "--server", "https://"+login+address, "--tls-ca", ca)...)
	}
	labtest.Eventually(t, "a reader's status", func() bool {
		return strings.Contains(ask("night:shift-secret@", "status").Stdout, "topic")
	})
	replay := []string{"replay", "--from", "1h", "--queue", lab.MICAPSQueue}
	contains(t, ask("", "status").Stderr, "a login is needed")
	contains(t, ask("night:other-secret@", "status").Stderr, "a login is needed")
	contains(t, ask("night:shift-secret@", replay...).Stderr, "may only read")
	contains(t, ask("chief:other-secret@", replay...).Stdout, "Sent 0 reports")
	contains(t, labtest.Try(t, "metctl", "status", "--server", "https://"+address).Stderr, "certificate")
	contains(t, labtest.Try(t, "national-ingest",
		append(run, "--state", t.TempDir(), "--http-listen", address)...).Stderr, "--http-listen")
	if strings.Contains(server.Output(), "secret") {
		t.Errorf("a password is in the log:\n%s", server.Output())
	}
}

func TestLoopbackServerRefusesOtherSites(t *testing.T) {
	t.Parallel()
	s := start(t, newLab(t, "", "").National)
	for name, change := range map[string]func(*http.Request){
		"another host name":   func(r *http.Request) { r.Host = "other.example" },
		"another site's form": func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") },
	} {
		request, _ := http.NewRequest(http.MethodPost, s.HTTP+"/api/v1/replay?from=1h",
			strings.NewReader(`{"queue":"MICAPS"}`))
		change(request)
		response, err := http.DefaultClient.Do(request)
		labtest.Must(t, err)
		if response.Body.Close(); response.StatusCode != http.StatusForbidden {
			t.Errorf("%s: got %s", name, response.Status)
		}
	}
	for query, want := range map[string]string{
		"grid?from=2020-01": "longer than 32 days", "grid?limit=-1": "not a number",
		"grid?stations=1": "unknown parameter", "grid?topic=UPAR": "does not serve",
		"counts?by=colour": "not by", "report?entry=99999&uuid=x": "does not hold",
		"trace?id=" + url.QueryEscape("58847 2027-01"): "at most a day",
	} {
		if status, body := fetch(s.HTTP + "/api/v1/" + query); status/100 != 4 || !strings.Contains(body, want) {
			t.Errorf("%s: got %d %s", query, status, body)
		}
	}
}

func TestTwoMachinesRaiseAnAlarmInTheMetrics(t *testing.T) {
	t.Parallel()
	l := newLab(t, "", "")
	s := start(t, l.Province)
	for _, machine := range []string{"a", "b", "a"} {
		h := envelope.Heartbeat{Sender: "58847", Install: machine, Clock: time.Now()}
		msg, err := h.Publishing()
		labtest.Must(t, err)
		labtest.Must(t, endpoint(t, l.Province).Send(t.Context(),
			broker.Message{Exchange: lab.Exchange, Key: h.Key(), Publishing: msg}))
	}
	var metrics string
	labtest.Eventually(t, "the alarm", func() bool {
		_, metrics = fetch(s.HTTP + "/metrics")
		return strings.Contains(metrics, `metrelay_alarms{kind="twin"} 1`)
	})
	contains(t, runStatus(t, s).Stdout, "two machines are sending as 58847")

	lint := exec.Command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(metrics)
	for _, cmd := range []*exec.Cmd{
		lint, exec.Command(lint.Path, "check", "rules", rules), exec.Command(lint.Path, "test", "rules",
			"testdata/alerts.yml"),
	} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", cmd.Args, err, out)
		}
	}
	text, err := os.ReadFile(rules)
	labtest.Must(t, err)
	contains(t, metrics, regexp.MustCompile(`metrelay_[a-z_]+`).FindAllString(string(text), -1)...)
}

const rules = "../../compose/alerts.yml"
