package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// run is a plan at work on a lab.
type run struct {
	*Plan
	*lab.Lab
	checker     *sim.Checker
	dice        *rand.Rand
	agent       *lab.Process
	startCIMISS func()
	stopCIMISS  func()
	// sendAside starts a load and does not wait, as the other fault of a pair may hold it up.
	sendAside func(sim.Load)
	// afterCatchUp, if a repair sets it, runs once the reports of that round have arrived.
	afterCatchUp func() error
	// radarFiles counts those that were sent, so that no two are alike.
	radarFiles int
}

// Run adds a standby to each tier, an agent and consumers, and sends reports through the plan's faults.
// It fails if a report is lost or changed, or if a fault causes more repeats than MaxRepeats.
func (p *Plan) Run(ctx context.Context, l *lab.Lab, progress io.Writer) (result Result, err error) {
	r := &run{
		Plan:    p,
		Lab:     l,
		checker: sim.NewChecker(lab.CIMISSQueue, lab.MICAPSQueue),
		dice:    rand.New(rand.NewPCG(p.Seed, 1)),
	}
	defer func() { result.Seed, result.Tally = p.Seed, r.checker.Tally() }()
	for _, t := range []*lab.Tier{l.Province, l.National} {
		if _, err := t.StartServer(); err != nil {
			return result, err
		}
	}
	consuming, stop := context.WithCancel(ctx)
	defer stop()
	r.startConsumers(consuming)
	watched, err := r.startAgent()
	if err != nil {
		return result, err
	}
	defer r.agent.Kill()

	var over atomic.Bool
	enough := func(int) bool { return over.Load() && r.checker.Tally().Sent >= p.Reports }
	tasks, sending := errgroup.WithContext(ctx)
	r.sendAside = func(load sim.Load) {
		tasks.Go(func() error { return load.Send(sending, r.Province.AMQP) })
	}
	tasks.Go(func() error { return r.publish(sending, enough) })
	tasks.Go(func() error { return r.writeFiles(sending, watched, enough) })
	tasks.Go(func() (err error) {
		defer over.Store(true)
		result.Rounds, err = r.strikeAll(sending, progress)
		return err
	})
	if err := tasks.Wait(); err != nil {
		return result, err
	}
	return result, errors.Join(r.catchUp(ctx), r.checker.Tally().Err(), result.tooManyRepeats())
}

func (r *run) strikeAll(ctx context.Context, progress io.Writer) (rounds []Round, err error) {
	for i, faults := range r.rounds {
		if i == 0 && !broker.Sleep(ctx, 2*time.Second) { // So that the first fault finds reports on the way.
			return nil, ctx.Err()
		}
		round, err := r.strike(ctx, faults)
		if err != nil {
			return rounds, fmt.Errorf("fault %d, %s: %w", i+1, round.Fault, err)
		}
		rounds = append(rounds, round)
		fmt.Fprintf(progress, "%s  %d of %d: %s\n", time.Now().UTC().Format(time.TimeOnly), i+1, len(r.rounds), round)
	}
	return rounds, nil
}

// strike breaks, waits, repairs, and returns once all that was sent meanwhile has arrived.
func (r *run) strike(ctx context.Context, faults []fault) (round Round, err error) {
	round, group := describe(faults), published
	if len(faults) == 1 && faults[0].place == "station" {
		group = written
	}
	repeatsBefore := r.checker.Tally().Repeated
	var repairs []func() error
	var hold time.Duration
	for _, f := range faults {
		repair, err := f.strike(r)
		if err != nil {
			return round, err
		}
		repairs, hold = append(repairs, repair), max(hold, f.hold)
	}
	spare := !slices.ContainsFunc(faults, func(f fault) bool { return !f.spare })
	r.checker.WatchFlow(group)
	broker.Sleep(ctx, hold)
	if spare {
		round.Stall, err = r.awaitFlow(ctx)
	}
	for _, repair := range repairs {
		err = errors.Join(err, repair())
	}
	if !spare && err == nil {
		r.checker.WatchFlow(group)
		round.Stall, err = r.awaitFlow(ctx)
	}
	if err != nil {
		return round, err
	}
	err = errors.Join(whole(r.Province), whole(r.National), r.catchUp(ctx))
	if r.afterCatchUp != nil {
		err = errors.Join(err, r.afterCatchUp())
		r.afterCatchUp = nil
	}
	round.Repeats = r.checker.Tally().Repeated - repeatsBefore
	return round, errors.Join(err, r.allRunning())
}

// awaitFlow returns the longest stall, in seconds, once new reports arrive again.
func (r *run) awaitFlow(ctx context.Context) (float64, error) {
	var stall time.Duration
	resumed := lab.Poll(r.Patience, func() (flowing bool) {
		stall, flowing = r.checker.Stall()
		return flowing || ctx.Err() != nil
	})
	if !resumed {
		return 0, fmt.Errorf("no new report arrived for %s", r.Patience)
	}
	return stall.Seconds(), ctx.Err()
}

// catchUp waits for every report that was due by now, so that a loss is laid to the fault that caused it.
func (r *run) catchUp(ctx context.Context) error {
	now := time.Now()
	var missing []string
	lab.Poll(r.Patience, func() bool {
		missing = r.checker.Missing(now, 10)
		return len(missing) == 0 || ctx.Err() != nil
	})
	if len(missing) > 0 && ctx.Err() == nil {
		return fmt.Errorf("reports are missing after %s:\n  %s", r.Patience, strings.Join(missing, "\n  "))
	}
	return ctx.Err()
}

// allRunning finds a program that a fault made exit: its standby would hide that.
func (r *run) allRunning() error {
	programs := []*lab.Process{r.agent}
	for _, s := range slices.Concat(r.Province.Servers, r.National.Servers) {
		programs = append(programs, s.Process)
	}
	for _, p := range programs {
		if !p.Running() {
			return fmt.Errorf("%s has exited:\n%s", p.Name, p.Tail())
		}
	}
	return nil
}
