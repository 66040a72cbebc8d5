package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// processorQueue is fed by the provincial broker itself, so it shows reports with no server running.
const processorQueue = "Q.OBS.TO.Server"

// A station is station-client on a rig.
type station struct {
	*lab.Process
	folder, state string
}

func newStation(r *Rig, broker string, args ...string) (*station, error) {
	a := &station{folder: filepath.Join(r.Dir, "files"), state: filepath.Join(r.Dir, "agent")}
	a.Process = &lab.Process{
		Name: "station-client",
		Path: r.Programs("station-client"),
		Log:  a.state + ".log",
		Args: append(
			[]string{
				"run",
				"--broker",
				broker,
				"--sender",
				"BENCH",
				"--centre",
				lab.Centre,
				"--state",
				a.state,
				"--watch",
				a.folder,
			},
			args...),
	}
	return a, os.MkdirAll(a.folder, 0o700)
}

// start returns when the agent is watching and connected. It is killed when ctx ends.
func (a *station) start(ctx context.Context) error {
	if err := a.Start(); err != nil {
		return err
	}
	context.AfterFunc(ctx, a.Kill)
	return a.Await(func() error {
		if !strings.Contains(a.Output(), "ready:") || !a.status().Connected {
			return errors.New("not yet connected")
		}
		return nil
	})
}

func (a *station) status() agent.Status {
	status, _ := agent.ReadStatus(agent.Defaults(a.state)) // a dead agent fails the trial by what does not arrive
	return status
}

// A carrier is told of each file once it is closed. Its finish returns when all are confirmed.
type carrier struct {
	closed func(*envelope.Report)
	finish func() error
}

func untold(*envelope.Report) {}

func startAgent(ctx context.Context, _ *Rig, a *station, _ int) (carrier, error) {
	return carrier{untold, func() error {
		if !lab.Poll(patience, func() bool { return a.status().Waiting == 0 }) {
			return errors.New("the spool does not empty")
		}
		return nil
	}}, a.start(ctx)
}

// oneAtATime reads, publishes and awaits the confirm of one file after another. It has no spool and watches nothing.
func oneAtATime(_ context.Context, r *Rig, a *station, count int) (carrier, error) {
	files, done, ready := make(chan *envelope.Report, count), make(chan error, 1), make(chan struct{})
	go func() {
		done <- r.Province.Do(func(ch *amqp.Channel) error {
			err := ch.Confirm(false)
			close(ready)
			for n := 0; n < count && err == nil; n++ {
				report := <-files
				if report.Body, err = os.ReadFile(filepath.Join(a.folder, report.FileName)); err == nil {
					err = publishOne(ch, report)
				}
			}
			return err
		})
	}()
	select {
	case <-ready:
		return carrier{func(report *envelope.Report) { files <- report }, func() error { return <-done }}, nil
	case err := <-done:
		return carrier{}, err
	}
}

func publishOne(ch *amqp.Channel, report *envelope.Report) error {
	confirm, err := ch.PublishWithDeferredConfirm(lab.Exchange, report.Key, true, false,
		report.Publishing(envelope.Raw))
	if err == nil && !confirm.Wait() {
		return errors.New("the broker refused a report")
	}
	return err
}

// writeFiles writes count files, with a pause after each, and returns how long it took until all were confirmed.
func writeFiles(
	ctx context.Context,
	r *Rig,
	a *station,
	c carrier,
	source sim.Source,
	count int,
	pause time.Duration,
) (time.Duration, error) {
	reports := make([]*envelope.Report, count)
	for i := range reports {
		reports[i] = source(i)
	}
	if pause > 0 {
		go r.Checker.Consume(ctx, r.Province.AMQP, processorQueue)
	}
	began := time.Now()
	for _, report := range reports {
		r.Checker.Expect(report.FileName, report.Body, "close to broker", time.Now())
		if err := os.WriteFile(filepath.Join(a.folder, report.FileName), report.Body, 0o600); err != nil {
			return 0, err
		}
		c.closed(report)
		time.Sleep(pause)
	}
	if pause > 0 {
		return 0, r.Await(ctx)
	}
	// A consumer would take the broker's time from a burst, so it checks the reports afterwards.
	err := errors.Join(filled(r.Province.Access, processorQueue, count), c.finish())
	took := time.Since(began)
	go r.Checker.Consume(ctx, r.Province.AMQP, processorQueue)
	return took, errors.Join(err, r.Await(ctx))
}

func filled(vhost lab.Access, queue string, count int) error {
	return vhost.Do(func(ch *amqp.Channel) error {
		for last, moved := 0, time.Now(); last < count; time.Sleep(10 * time.Millisecond) {
			q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
			if err != nil {
				return err
			}
			if q.Messages != last {
				last, moved = q.Messages, time.Now()
			} else if time.Since(moved) > patience {
				return fmt.Errorf("%s stays at %d of %d messages", queue, last, count)
			}
		}
		return nil
	})
}

func stationRow(ctx context.Context, b *Bench) error {
	b.Note("the relay and ingest are stopped, and each report goes into the province's three quorum queues")
	b.Note("latency runs from before a file is written until a consumer on that broker has it; the rate, " +
		"until all are confirmed")
	b.Note("the baseline is told of each file, keeps no spool, and makes one publish and confirm at a time")
	setup := Setup{Queues: []string{processorQueue}}
	for _, c := range []struct {
		name   string
		count  int
		pause  time.Duration
		target Target
	}{
		{
			"one file at a time", b.Size(300), 20 * time.Millisecond,
			Target{Figure: "close to broker p99 ms", AtMost: 50},
		},
		{"a burst of small files", b.Size(20_000), 0, Target{Figure: "files/s", AtLeast: 8000}},
	} {
		by := func(start func(context.Context, *Rig, *station, int) (carrier, error)) Trial {
			return b.Trial(ctx, setup, func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
				a, err := newStation(r, r.Province.AMQP)
				if err != nil {
					return nil, err
				}
				carrier, err := start(ctx, r, a, c.count)
				if err != nil {
					return nil, err
				}
				took, err := writeFiles(ctx, r, a, carrier, past(seed, c.count).Surface, c.count, c.pause)
				if err != nil || c.pause == 0 {
					return []Figure{{"files/s", float64(c.count) / took.Seconds()}}, err
				}
				return Percentiles("close to broker", r.Checker.Latencies("close to broker")), nil
			})
		}
		err := b.Measure(Case{
			Name:         c.name,
			Metrelay:     by(startAgent),
			BaselineName: "one at a time",
			Baseline:     by(oneAtATime),
			Targets:      []Target{c.target},
		})
		if err != nil {
			return err
		}
	}
	return stationFootprint(ctx, b, setup)
}
