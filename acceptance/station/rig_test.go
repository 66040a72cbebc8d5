// Package station_test runs the real station-client against a real broker.
package station_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// A rig is a station's folders, its link, and a bare province that shows all that the agent publishes, repeats too.
type rig struct {
	*testing.T
	vhost        lab.Access
	link         *lab.Link
	ch           *amqp.Channel
	broker       string
	dir, state   string
	reports      <-chan amqp.Delivery
	beats        <-chan amqp.Delivery
	nextSentinel int
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, vhost: labtest.Vhost(t), link: labtest.Link(t, lab.Shape{}), dir: t.TempDir(), state: t.TempDir()}
	r.broker, r.ch = r.link.Via(r.vhost.AMQP), labtest.Channel(t, r.vhost.AMQP)
	labtest.Must(t, r.ch.ExchangeDeclare("X.OBS", "topic", true, false, false, false, nil))
	r.reports, r.beats = r.listen("reports", "R.#"), r.listen("beats", "H.#")
	return r
}

func (r *rig) listen(queue, keys string) <-chan amqp.Delivery {
	_, err := r.ch.QueueDeclare(queue, true, false, false, false, nil)
	labtest.Must(r, err)
	labtest.Must(r, r.ch.QueueBind(queue, keys, "X.OBS", false, nil))
	deliveries, err := r.ch.Consume(queue, "", true, false, false, false, nil)
	labtest.Must(r, err)
	return deliveries
}

func (r *rig) args(verb string, more ...string) []string {
	return append([]string{verb, "--broker", r.broker, "--sender", "58847", "--centre", "BEFZ", "--state", r.state},
		more...)
}

func (r *rig) try(verb string, more ...string) labtest.Result {
	r.Helper()
	return labtest.Try(r, "station-client", r.args(verb, more...)...)
}

// expect runs a verb, and checks its exit code and that it says each of the texts.
func (r *rig) expect(code int, texts []string, verb string, more ...string) {
	r.Helper()
	result := r.try(verb, more...)
	said := result.Stdout + result.Stderr
	if result.Status != code ||
		slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
		r.Fatalf("%s: want exit code %d and %q, got %d:\n%s", verb, code, texts, result.Status, said)
	}
}

func says(texts ...string) []string { return texts }

// run starts the agent on the rig's folder, and returns once it is watching.
func (r *rig) run(more ...string) *lab.Process {
	r.Helper()
	process := labtest.Start(r, "station-client",
		r.args("run", append([]string{"--watch", r.dir, "--scan", "100ms"}, more...)...)...)
	r.awaitLog(process, "ready:")
	return process
}

func (r *rig) awaitLog(process *lab.Process, text string) {
	r.Helper()
	labtest.Eventually(r, "the log to say "+text, func() bool { return strings.Contains(process.Output(), text) })
}

func (r *rig) status() (s agent.Status) {
	r.Helper()
	result := labtest.Try(r, "station-client", "status", "--json", "--state", r.state)
	if err := json.Unmarshal([]byte(result.Stdout), &s); err != nil {
		r.Fatalf("status: %v: %s", err, result.Stderr)
	}
	return s
}

func (r *rig) awaitStatus(what string, cond func(agent.Status) bool) {
	r.Helper()
	labtest.Eventually(r, what, func() bool { return cond(r.status()) })
}

func (r *rig) awaitProblem(text string) {
	r.Helper()
	r.awaitStatus("the problem "+text, func(s agent.Status) bool {
		return strings.Contains(strings.Join(s.Problems, "\n"), text)
	})
}

func (r *rig) next() *envelope.Report {
	r.Helper()
	d := labtest.Receive(r, "a report", r.reports)
	report, err := envelope.FromDelivery(&d)
	labtest.Must(r, err)
	return report
}

// arrive checks that the next reports are these files, in any order, and returns them by name.
func (r *rig) arrive(files ...file) map[string]*envelope.Report {
	r.Helper()
	got := map[string]*envelope.Report{}
	for range files {
		report := r.next()
		if got[report.FileName] != nil {
			r.Fatalf("%s arrived twice", report.FileName)
		}
		got[report.FileName] = report
	}
	for _, f := range files {
		if report := got[filepath.Base(f.name)]; report == nil || !bytes.Equal(report.Body, f.body) {
			r.Fatalf("%s did not arrive whole; these came: %v", f.name, slices.Collect(maps.Keys(got)))
		}
	}
	return got
}

// nothingElse checks that no report comes before a new file, or for three scans after it.
func (r *rig) nothingElse() {
	r.Helper()
	r.nextSentinel++
	f := hourly(100_000 + r.nextSentinel)
	r.write(f)
	r.arrive(f)
	r.awaitStatus("an empty spool", func(s agent.Status) bool { return s.Waiting == 0 })
	select {
	case d := <-r.reports:
		r.Fatalf("%v arrived too", d.Headers["FileName"])
	case <-time.After(300 * time.Millisecond):
	}
}

type file struct {
	name string
	body []byte
}

// hourly is one station's i-th BUFR report.
func hourly(i int) file {
	s, at := sim.NewStation(1, 0), time.Date(2026, 3, 1, i, 0, 0, 0, time.UTC)
	return file{s.FileName(at), s.BUFR(at)}
}

func series(from, to int) (files []file) {
	for i := from; i < to; i++ {
		files = append(files, hourly(i))
	}
	return files
}

func (f file) in(folder string) file { return file{filepath.Join(folder, f.name), f.body} }

func (r *rig) path(f file) string { return filepath.Join(r.dir, f.name) }

func (r *rig) write(files ...file) (paths []string) {
	r.Helper()
	for _, f := range files {
		labtest.Must(r, os.MkdirAll(filepath.Dir(r.path(f)), 0o755))
		labtest.Must(r, os.WriteFile(r.path(f), f.body, 0o644))
		paths = append(paths, r.path(f))
	}
	return paths
}

func (r *rig) date(f file, at time.Time) { labtest.Must(r, os.Chtimes(r.path(f), at, at)) }
