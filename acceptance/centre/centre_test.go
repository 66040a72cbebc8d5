// Package centre_test sets up, secures, presses and adopts a centre, with the real programs.
package centre_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

const relay, ingest = "provincial-relay", "national-ingest"

func network() sim.Network {
	return sim.Network{Seed: 1, Stations: 500, Start: time.Now().UTC().Truncate(time.Hour), Step: time.Minute}
}

// initialise runs init with a new settings file, which starts with the given text, and returns its path.
func initialise(t *testing.T, program, text string, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), program+".toml")
	labtest.Must(t, os.WriteFile(path, []byte(text), 0o644))
	labtest.Run(t, program, slices.Concat([]string{"init", "--config", path}, flags)...)
	return path
}

func serve(t *testing.T, program, config string, flags ...string) *lab.Process {
	t.Helper()
	args := []string{"run", "--config", config, "--state", t.TempDir(), "--http-listen", lab.Loopback(lab.FreePort())}
	p := labtest.Start(t, program, append(args, flags...)...)
	says(t, p, "dispatching from")
	return p
}

func says(t *testing.T, p *lab.Process, text string) {
	t.Helper()
	labtest.Eventually(t, p.Name+" to say "+text, func() bool { return strings.Contains(p.Output(), text) })
}

func fails(t *testing.T, text, program string, args ...string) {
	t.Helper()
	if r := labtest.Try(t, program, args...); r.Status == 0 || !strings.Contains(r.Stdout+r.Stderr, text) {
		t.Errorf("%s %s did not fail with %q: %+v", program, args[0], text, r)
	}
}

// A flow is stations that report without pause, and the consumers that must get it all.
type flow struct {
	*sim.Checker
	t    *testing.T
	stop atomic.Bool
	done chan error
}

func startFlow(t *testing.T, from string, checker *sim.Checker) *flow {
	f := &flow{Checker: checker, t: t, done: make(chan error, 1)}
	load := sim.Load{
		Source:  network().Surface,
		Count:   1e6,
		Rate:    150,
		Checker: checker,
		Enough:  func(int) bool { return f.stop.Load() },
	}
	go func() { f.done <- load.Send(t.Context(), from) }()
	return f
}

// stage is the least number of reports that goesOn waits for.
const stage = 50

// goesOn waits until reports that are yet to be sent have arrived.
func (f *flow) goesOn(when string) {
	f.t.Helper()
	mark := f.Tally().Sent + stage
	labtest.Eventually(f.t, "reports to arrive "+when, func() bool { return f.Tally().Arrived > mark })
}

func (f *flow) end() sim.Tally {
	f.t.Helper()
	f.stop.Store(true)
	labtest.Must(f.t, labtest.Receive(f.t, "the last confirm", f.done))
	labtest.Must(f.t, f.Await(f.t.Context(), labtest.Patience))
	f.t.Logf("%+v", f.Tally())
	return f.Tally()
}
