package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// Stations report on new connections after an outage, and otherwise on ones that have been idle.
	firstRound, nextRound = "first:", "next:"
	// rest lets the broker put the idle connections to sleep, as it does between two observations.
	rest = 7 * time.Second
)

func paper(ctx context.Context, b *Bench) error {
	b.Note("CTS2's published result is 87% within 1 s, 96% within 2 s and all within 10 s; the link here is 40 ms")
	b.Note("first is a report on a connection that has just opened, and next the one after it; " +
		"the CPU shares are of next")
	for _, nodes := range []int{1, 2, 8} {
		setup := far()
		setup.Nodes = nodes
		c := b.Against(ctx, fmt.Sprintf("%d stations, %d-node clusters", b.Size(2400), nodes), setup,
			twoSeconds(b.Size(2400)))
		for _, round := range []string{firstRound, nextRound} {
			c.Targets = append(c.Targets, Target{Figure: round + " % within 1 s", AtLeast: 99, OrBaseline: true},
				Target{Figure: round + " % within 2 s", AtLeast: 100})
		}
		if nodes == 8 { // Sixteen nodes on a small machine measure the machine.
			c.Long, c.Targets = true, nil
		}
		if err := b.Measure(c); err != nil {
			return err
		}
	}
	return nil
}

// twoSeconds has the stations report once on new connections, and once more after a rest.
func twoSeconds(stations int) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		if err := r.StartAll(ctx); err != nil {
			return nil, err
		}
		publishers, err := connect(ctx, r.Province.AMQP, stations)
		if err != nil {
			return nil, err
		}
		reports, moments := network(seed, stations).Surface, rand.New(rand.NewPCG(seed, 0))
		first, err := r.oneSecond(ctx, firstRound, publishers, reports, moments)
		if err != nil {
			return nil, err
		}
		broker.Sleep(ctx, rest)
		meter := StartMeter(r.Processes())
		next, err := r.oneSecond(ctx, nextRound, publishers, func(i int) *envelope.Report {
			return reports(stations + i)
		}, moments)
		return slices.Concat(first, next, meter.Shares(r.Processes())), err
	}
}

// oneSecond has each station publish once, at a moment of its own within one second.
func (r *Rig) oneSecond(
	ctx context.Context,
	round string,
	publishers []*broker.Publisher,
	reports sim.Source,
	moments *rand.Rand,
) ([]Figure, error) {
	// Making a report is the work of its station's own PC.
	made, msgs := make([]*envelope.Report, len(publishers)), make([]broker.Message, len(publishers))
	for i := range made {
		made[i] = reports(i)
		msgs[i] = sim.Message(made[i])
	}
	var sending errgroup.Group
	second := time.Now()
	for i, publisher := range publishers {
		due := second.Add(time.Duration(moments.Int64N(int64(time.Second))))
		sending.Go(func() error {
			time.Sleep(time.Until(due))
			r.Checker.Expect(made[i].FileName, made[i].Body, round, due)
			return publisher.Send(msgs[i])
		})
	}
	if err := sending.Wait(); err != nil {
		return nil, err
	}
	if err := r.Await(ctx); err != nil {
		return nil, err
	}
	l := r.Checker.Latencies(round)
	return append(
		[]Figure{
			{round + " % within 1 s", l.Within(time.Second)},
			{round + " % within 2 s", l.Within(2 * time.Second)},
		},
		Percentiles(round, l)...), nil
}

// connect opens a connection for each station. They close when ctx ends.
func connect(ctx context.Context, url string, stations int) ([]*broker.Publisher, error) {
	endpoint, err := sim.Endpoint(url)
	if err != nil {
		return nil, err
	}
	publishers := make([]*broker.Publisher, stations)
	var dialling errgroup.Group
	dialling.SetLimit(16)
	for i := range publishers {
		dialling.Go(func() error {
			conn, err := endpoint.Dial(ctx)
			if err == nil {
				publishers[i], err = conn.Publisher(1)
			}
			return err
		})
	}
	return publishers, dialling.Wait()
}
