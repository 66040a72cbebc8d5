package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// lossy is a line of 2 Mbit/s under the kernel's TCP, which loses one packet in a hundred each way.
func lossy(rtt time.Duration) Setup {
	return Setup{Packets: &lab.PacketShape{Shape: lab.Shape{Rate: 2e6, RTT: rtt}, Loss: 0.01}}
}

func satellite(ctx context.Context, b *Bench) error {
	b.Note("metrelay's clock runs from the link's first 4 KiB, and so holds TCP's slow start")
	b.Note("the Shovel has a tenth of the backlog, and its clock starts after a quarter of that, past the slow start")
	backlog := func(name string, s Setup, count int, after Work, targets ...Target) Case {
		c := b.Against(ctx, name, s, then(drain(surface(b.Size(count))), after), targets...)
		c.Baseline = b.baseline(ctx, s, then(drainAtSpeed(b.Size(count/10)), after))
		return c
	}
	orbit, ground := lossy(600*time.Millisecond), lossy(40*time.Millisecond)
	live := Target{Figure: "live p99 ms", AtMost: 1200}
	err := b.Measure(backlog("600 ms: a backlog, then 40 live reports a second", orbit, 40000,
		liveReports(b.Size(400)), Target{Figure: rateFigure, Ratio: true, AtLeast: 11}, live))
	if err != nil {
		return err
	}
	err = b.Measure(Case{
		Name:     fmt.Sprintf("600 ms: 40 live reports a second while %d drain", b.Size(30000)),
		Metrelay: b.Trial(ctx, orbit, liveBesideBacklog(b.Size(30000))), Targets: []Target{live}, Long: true,
	})
	if err != nil {
		return err
	}
	return b.Measure(backlog("40 ms: a backlog", ground, 20000, nil,
		Target{Figure: rateFigure, Ratio: true, AtLeast: 10}))
}

// then does two pieces of work on one rig. The second may be nil.
func then(first, second Work) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		figures, err := first(ctx, r, seed)
		if err != nil || second == nil {
			return figures, err
		}
		more, err := second(ctx, r, seed)
		return append(figures, more...), err
	}
}

// startBacklog queues surface reports for the uplink, and then starts both ends.
func (r *Rig) startBacklog(ctx context.Context, seed uint64, count int) error {
	if err := errors.Join(r.fillUplink(ctx, past(seed, count).Surface, count), r.StartNational(ctx)); err != nil {
		return err
	}
	return r.StartUplink()
}

// drainAtSpeed times all but the first quarter of a backlog. That gives the rate of a much longer one.
func drainAtSpeed(count int) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		if err := r.startBacklog(ctx, seed, count); err != nil {
			return nil, err
		}
		began := r.awaitArrivals(ctx, "backlog", count/4)
		if err := r.Await(ctx); err != nil {
			return nil, err
		}
		return []Figure{
			{rateFigure, float64(count-count/4) / time.Since(began).Seconds()},
			r.bytesOnLink(count),
		}, nil
	}
}

// liveReports sends 40 a second through a rig that is running.
func liveReports(count int) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		err := r.sendAndAwait(ctx, sim.Load{Source: network(seed, 2400).Surface, Count: count, Rate: 40, Group: "live"})
		if err != nil {
			return nil, err
		}
		return Percentiles("live", r.Checker.Latencies("live")), nil
	}
}

// liveBesideBacklog sends 40 a second from the arrival of a backlog's first report until that of its last.
func liveBesideBacklog(count int) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		if err := r.startBacklog(ctx, seed, count); err != nil {
			return nil, err
		}
		began := r.awaitArrivals(ctx, "backlog", 1)
		err := r.sendAndAwait(ctx, r.alongside(network(seed, 2400).Surface, envelope.LaneLive, 40, count))
		if err != nil {
			return nil, err
		}
		return append(Percentiles("live", r.Checker.Latencies("live")),
			Figure{"backlog reports/s", float64(count) / time.Since(began).Seconds()},
			Figure{"packets dropped at the full queue", float64(r.packets.Overflowed())}), nil
	}
}
