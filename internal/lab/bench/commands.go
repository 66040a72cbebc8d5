package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// A desk is where an operator's commands are timed. It keeps its first error, and does nothing from there on.
type desk struct {
	*Rig
	ctx      context.Context
	seed     uint64
	stations int
	list     string
	sample   *envelope.Report // one that the national journal holds

	figures []Figure
	err     error
}

func commands(ctx context.Context, b *Bench) error {
	b.Note("the usual size is 2,400 stations with a day of hourly reports; what reads, " +
		"sends or delivers reports takes one from each station")
	b.Note("for every 10 stations there is an account, a message in quarantine and a run of deliver's command; " +
		"for every 100, a subscription")
	dir, err := b.Dir()
	if err != nil {
		return err
	}
	at := func(stations int) Trial {
		h := history{sim.NationalHourly, time.Hour, stations, 24 * stations}
		list := filepath.Join(dir, fmt.Sprint(stations, ".csv"))
		err = errors.Join(err, os.WriteFile(list, h.list(), 0o600))
		return b.Trial(ctx, Setup{Options: lab.Options{Settings: fmt.Sprintf("stations = %q", list)}},
			func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
				d := &desk{Rig: r, ctx: ctx, seed: seed, stations: stations, list: list}
				d.sample, d.err = h.write(ctx, r.National.AMQP, seed)
				for _, chores := range []func(){
					d.open, d.subscribe, d.ask, d.watch, d.deliver, d.quarantine, d.administer, d.observe,
				} {
					if d.err == nil {
						chores()
					}
				}
				return d.figures, d.err
			})
	}
	usual := max(b.Size(2400), 200)
	c := Case{
		Name:         "ten times the usual size",
		Long:         true,
		Metrelay:     at(10 * usual),
		BaselineName: "the usual size",
		Baseline:     at(usual),
	}
	if err != nil {
		return err
	}
	return b.Measure(c)
}

// timed adds a figure unless name is empty. What the work prints must hold want.
func (d *desk) timed(name, want string, work func() (printed string, err error)) {
	if d.err != nil {
		return
	}
	began := time.Now()
	printed, err := work()
	if name != "" {
		d.figures = append(d.figures, Milliseconds(name, time.Since(began)))
	}
	if err != nil || !strings.Contains(printed, want) {
		d.err = errors.Join(err, fmt.Errorf("%s should have printed %q: %.500s", name, want, printed))
	}
}

func (d *desk) run(name, want, program string, args ...string) {
	d.timed(name, want, func() (string, error) {
		out, err := exec.CommandContext(d.ctx, d.Programs(program), args...).CombinedOutput()
		return string(out), err
	})
}

// metctl puts the flags that lead to the broker or server behind the verb.
func (d *desk) metctl(name, want, verb string, where []string, args ...string) {
	d.run(name, want, "metctl", slices.Concat(strings.Fields(verb), where, args)...)
}

func (d *desk) get(query, want string) {
	name, _, _ := strings.Cut(query, "?")
	d.timed("GET "+name, want, func() (string, error) {
		answer, _, err := timeQuery(d.National.Servers[0], query)
		return answer, err
	})
}

func (d *desk) path(name string) string { return filepath.Join(d.Dir, name) }
