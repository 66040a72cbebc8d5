// Package agent is the station agent: its sources fill a spool, and its sender empties the spool into the
// province's broker. The process that has the spool open runs the Agent; other commands reach it as a Client.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/agent/outbox"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/agent/watch"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
)

// An agent owns one spool.
type agent struct {
	Settings
	log      zerolog.Logger
	catalog  *catalog.Catalog
	endpoint broker.Endpoint
	clock    certificateClock
	spool    *spool.Spool
	alarms   *alarm.Set
	watcher  *watch.Watcher
	// resident is true under "run", and false in an agent that a command has started for its own needs.
	resident bool
	conn     atomic.Pointer[broker.Conn]
	// lastRefused is the report whose confirm ends the alarm about refusals.
	lastRefused atomic.Uint64
	// discarded holds, by spool.ID, why a large file has left the spool unsent.
	discarded sync.Map
}

func newAgent(s Settings, log zerolog.Logger) (_ *agent, err error) {
	a := &agent{Settings: s, log: log, alarms: alarm.NewSet(log)}
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if a.catalog, err = catalog.Load(s.Catalog); err != nil {
		return nil, err
	}
	if a.endpoint, err = s.endpoint(); err != nil {
		return nil, err
	}
	a.endpoint.TLS.Time = a.clock.now
	if a.spool, err = spool.Open(s.State, int64(s.SpoolLimit)); err != nil {
		return nil, err
	}
	if a.spool.Repaired != "" {
		log.Error().Msg(a.spool.Repaired)
	}
	a.watcher = &watch.Watcher{
		Folders: s.Watch,
		Skip:    []string{s.State, s.MoveTo},
		Ignore:  s.Ignore,
		Delete:  s.Delete,
		MoveTo:  s.MoveTo,
		Settle:  time.Duration(s.Settle),
		Hold:    time.Duration(s.Hold),
		Recent:  time.Duration(s.Recent),
		Scan:    time.Duration(s.Scan),
		Spool:   a.spool,
		Catalog: a.catalog,
		Alarms:  a.alarms,
		Log:     log,
		Report:  func(f watch.File) (spool.Entry, error) { return a.entry(Submission{File: f}) },
	}
	return a, nil
}

// Run is the resident agent. It works until ctx ends, and calls ready, with a probe for a watchdog, once new files
// would be noticed.
func Run(ctx context.Context, s Settings, log zerolog.Logger, ready func(ctx context.Context, alive func())) error {
	for waiting := false; ctx.Err() == nil; {
		a, err := newAgent(s, log)
		if err == nil {
			a.resident = true
			err = a.run(ctx, a.readSources(ready), a.expire)
			if spool.MustReopen(err) {
				log.Error().Msgf("%v; opening it again", err)
				broker.Sleep(ctx, time.Second)
				continue
			}
		}
		if !errors.Is(err, spool.ErrBusy) {
			return err
		}
		if other, err := ReadStatus(s); err == nil && other.Running {
			return fmt.Errorf("another station-client is already running on %s: stop it, "+
				"or give this one its own --state", s.State)
		}
		if !waiting {
			log.Info().Msg("waiting for another command to finish with the spool")
		}
		waiting = broker.Sleep(ctx, 200*time.Millisecond)
	}
	return nil
}

// run sends and answers commands, beside any other work, and closes the spool when it ends.
func (a *agent) run(ctx context.Context, others ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, work := range append(others, a.serve, a.send) {
		group.Go(func() error { return work(ctx) })
	}
	return errors.Join(group.Wait(), a.spool.Close())
}

func (a *agent) readSources(ready func(context.Context, func())) func(context.Context) error {
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		if !a.Database.IsZero() {
			source := outbox.Source{URL: a.Database, Spool: a.spool, Report: a.rowEntry, Alarms: a.alarms, Log: a.log}
			group.Go(func() error { return source.Run(ctx) })
		}
		group.Go(func() error {
			return a.watcher.Run(ctx, func() {
				a.log.Info().Strs("watch", a.Watch).Msg("ready: sending " + a.route())
				ready(ctx, func() { _, _ = a.status() })
			})
		})
		return group.Wait()
	}
}

func (a *agent) entry(file Submission) (spool.Entry, error) {
	draft, err := a.Draft(a.catalog, file)
	for _, warning := range draft.Warnings {
		a.log.Warn().Str("file", file.Name).Msg(warning)
	}
	return draft.Entry, err
}

func (a *agent) rowEntry(row outbox.Row) (spool.Entry, error) {
	if err := catalog.CheckCode(row.Code); err != nil {
		return spool.Entry{}, err
	}
	given := identify.Facts{Code: row.Code, Station: row.Station, Time: row.Observed, Mark: row.Mark}
	return a.entry(Submission{File: watch.File{Name: row.Name, Body: row.Body}, Given: given})
}

// expire clears old things out of the spool.
func (a *agent) expire(ctx context.Context) error {
	gone := func(path string) bool {
		_, err := os.Lstat(path)
		return errors.Is(err, fs.ErrNotExist)
	}
	for hour := 0; ; hour++ {
		err := a.spool.Expire(time.Now(), time.Duration(a.Keep))
		if err == nil && hour%24 == 1 {
			err = errors.Join(a.spool.Sweep(gone), a.spool.ForgetVersions(time.Now()))
		}
		if spool.MustReopen(err) {
			return err
		} else if err != nil {
			a.log.Warn().Msg(err.Error())
		}
		if !broker.Sleep(ctx, time.Hour) {
			return nil
		}
	}
}
