package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// subscriberBound is how many reports a reliable subscriber's queue holds by default.
const subscriberBound = 100_000

// A stoppage is a flow through which CIMISS's consumer is stopped, while MICAPS's reads.
type stoppage struct {
	rate    float64
	reading int // the reports that are sent first, with both consumers reading
	stopped int // the reports that are sent after CIMISS's has stopped
	bound   int // the length of CIMISS's queue
}

func stoppedRow(ctx context.Context, b *Bench) error {
	setup := far()
	setup.Queues = []string{lab.MICAPSQueue}
	fast := stoppage{
		rate: nationalRate, reading: b.Size(60 * nationalRate), stopped: b.Size(1_000_000),
		bound: min(b.Size(subscriberBound), subscriberBound),
	}
	slow := stoppage{rate: 10, reading: max(b.Size(300), 30), stopped: max(b.Size(1800), 150), bound: 10}
	b.Note("the latencies are those of the consumer that goes on reading")
	b.Note("the memory is the national broker's mean in each third of the time after the stopped queue is full")
	b.Note("at 10 a second, and with a --scale below 1, an operator policy shortens the stopped queue")
	err := b.Measure(Case{
		Name: fast.String(), Long: true, Metrelay: b.Trial(ctx, setup, fast.work),
		Targets: []Target{{Figure: "overflow bytes/report", AtMost: 200}},
	})
	if err != nil {
		return err
	}
	return b.Measure(Case{Name: slow.String(), Long: true, Metrelay: b.Trial(ctx, setup, slow.work)})
}

func (s stoppage) String() string {
	return fmt.Sprintf("a consumer stopped through %d reports at %g a second", s.stopped, s.rate)
}

func (s stoppage) work(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
	if err := errors.Join(s.limitQueue(r), r.StartNational(ctx), r.StartUplink()); err != nil {
		return nil, err
	}
	go sim.Consume(ctx, r.Province.AMQP, lab.ProcessorQueue, func(*amqp.Delivery) {})
	// CIMISS has a checker of its own, as a report arrives only when all of a checker's consumers have it.
	cimiss := sim.NewChecker(lab.CIMISSQueue)
	stations, sent := network(seed, 70000), 0
	send := func(count int, group string) error {
		first := sent
		sent += count
		source := expecting(cimiss, stations.Surface, first)
		return r.sendAndAwait(ctx, sim.Load{Source: source, Count: count, Rate: s.rate, Group: group})
	}

	reading, stop := context.WithCancel(ctx)
	var consumer sync.WaitGroup
	consumer.Go(func() { cimiss.Consume(reading, r.National.AMQP, lab.CIMISSQueue) })
	err := errors.Join(send(1, "first"), send(s.reading, "both reading"), cimiss.Await(ctx, patience))
	stop()
	consumer.Wait()
	if err != nil {
		return nil, err
	}

	memory, err := s.sampleMemory(r, func() error { return send(s.stopped, "one stopped") })
	if err != nil {
		return nil, err
	}
	overflow, err := overflowFigures(r, s.stopped)
	if err != nil {
		return nil, err
	}

	returned := time.Now()
	go cimiss.Consume(ctx, r.National.AMQP, lab.CIMISSQueue)
	if err := cimiss.Await(ctx, patience); err != nil {
		return nil, fmt.Errorf("after the consumer returned: %w", err)
	}
	return slices.Concat(Percentiles("both reading", r.Checker.Latencies("both reading")),
		Percentiles("one stopped", r.Checker.Latencies("one stopped")), memory, overflow,
		[]Figure{{"catch-up reports/s", float64(s.stopped) / time.Since(returned).Seconds()}}), nil
}

// expecting is a series from its first report on, each of which the checker then expects.
func expecting(c *sim.Checker, source sim.Source, first int) sim.Source {
	return func(i int) *envelope.Report {
		report := source(first + i)
		c.Expect(report.FileName, report.Body, "", time.Now())
		return report
	}
}

// limitQueue leaves the default bound to metrelay, so that a full run measures it.
func (s stoppage) limitQueue(r *Rig) error {
	if s.bound == subscriberBound {
		return nil
	}
	return lab.Done(r.National.API().PutOperatorPolicy(r.National.Vhost(), "short", rabbithole.OperatorPolicy{
		Pattern:    `^Q\.OBS\.TO\.CIMISS$`,
		ApplyTo:    "queues",
		Definition: rabbithole.PolicyDefinition{"max-length": s.bound},
	}))
}

// sampleMemory runs send, and reads the national broker's resident memory each second once the queue is full.
func (s stoppage) sampleMemory(r *Rig, send func() error) ([]Figure, error) {
	full := r.Checker.Tally().Arrived + s.bound
	done := make(chan error, 1)
	go func() { done <- send() }()
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var samples []int64
	for {
		select {
		case err := <-done:
			if err != nil {
				return nil, err
			}
			return thirds(samples)
		case <-tick.C:
		}
		usage, err := lab.UsageOf(r.brokers.National.Nodes[0].PID())
		if err != nil {
			return nil, err
		}
		if r.Checker.Tally().Arrived >= full {
			samples = append(samples, usage.Memory)
		}
	}
}

func thirds(samples []int64) ([]Figure, error) {
	if len(samples) < 3 {
		return nil, errors.New("the stopped queue was full for under three seconds: raise --scale")
	}
	var figures []Figure
	for i, name := range []string{"first", "middle", "last"} {
		third := samples[i*len(samples)/3 : (i+1)*len(samples)/3]
		var sum int64
		for _, bytes := range third {
			sum += bytes
		}
		figures = append(figures, megabytes("broker, "+name+" third", sum/int64(len(third))))
	}
	return append(figures, megabytes("broker peak", slices.Max(samples))), nil
}
