package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/broker"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func paper(ctx context.Context, b *Bench) error {
	b.Note("CTS2's published result is 87% within 1 s, 96% within 2 s and all within 10 s; the link here is 40 ms")
	for _, nodes := range []int{1, 2, 8} {
		setup := far()
		setup.Nodes = nodes
		c := b.Against(ctx, fmt.Sprintf("%d stations, %d-node clusters", b.Size(2400), nodes), setup, oneSecond(b.Size(2400)),
			Target{Figure: "% within 1 s", AtLeast: 99}, Target{Figure: "% within 2 s", AtLeast: 100})
		if nodes == 8 { // Sixteen nodes on a small machine measure the machine.
			c.Long, c.Targets = true, nil
		}
		if err := b.Measure(c); err != nil {
			return err
		}
	}
	return nil
}

// oneSecond has each station publish once, at a moment of its own within one second.
func oneSecond(stations int) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		if err := r.StartAll(ctx); err != nil {
			return nil, err
		}
		publishers, err := connect(ctx, r.Province.AMQP, stations)
		if err != nil {
			return nil, err
		}
		var sending errgroup.Group
		reports, moments := network(seed, stations), rand.New(rand.NewPCG(seed, 0))
		meter, second := StartMeter(r.Processes()), time.Now()
		for i, publisher := range publishers {
			due := second.Add(time.Duration(moments.Int64N(int64(time.Second))))
			sending.Go(func() error {
				time.Sleep(time.Until(due))
				report := reports.Surface(i)
				r.Checker.Expect(report.FileName, report.Body, "live", due)
				return publisher.Send(sim.Message(report))
			})
		}
		if err := sending.Wait(); err != nil {
			return nil, err
		}
		if err := r.Await(ctx); err != nil {
			return nil, err
		}
		l := r.Checker.Latencies("live")
		within := []Figure{{"% within 1 s", l.Within(time.Second)}, {"% within 2 s", l.Within(2 * time.Second)}}
		return slices.Concat(within, Percentiles("live", l), meter.Shares(r.Processes())), nil
	}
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
