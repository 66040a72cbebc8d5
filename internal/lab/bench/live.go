package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// far is a line of 40 ms that is never the limit.
func far() Setup {
	return Setup{Options: lab.Options{Link: &lab.Shape{RTT: 40 * time.Millisecond}}}
}

// nationalRate is that of 70,000 stations that each report once a minute.
const nationalRate = 1200

func steadyLoad(seed uint64, rate float64, d time.Duration) sim.Load {
	return sim.Load{
		Source: network(seed, 70000).Surface,
		Count:  max(int(rate*d.Seconds()), 1),
		Rate:   rate,
		Group:  "live",
	}
}

func steady(ctx context.Context, b *Bench) error {
	at := func(rate float64) Work {
		return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
			if err := r.StartAll(ctx); err != nil {
				return nil, err
			}
			meter := StartMeter(r.Processes())
			err := r.sendAndAwait(ctx, steadyLoad(seed, rate, time.Duration(b.Size(10000))*time.Millisecond))
			if err != nil {
				return nil, err
			}
			return append(Percentiles("live", r.Checker.Latencies("live")), meter.Shares(r.Processes())...), nil
		}
	}
	p50 := Target{Figure: "live p50 ms", Ratio: true, AtMost: 1.25}
	p99 := Target{Figure: "live p99 ms", Ratio: true, AtMost: 1.25}
	err := b.Measure(b.Against(ctx, "1,200 a second over 40 ms", far(), at(nationalRate),
		p50, p99, Target{Figure: "live p99 ms", AtMost: 100}))
	if err != nil {
		return err
	}
	b.Note("a third of the load shows what is left of the latency on a machine that is not full")
	return b.Measure(b.Against(ctx, "400 a second over 40 ms", far(), at(nationalRate/3), p50, p99))
}

// alongside is a trickle of reports that lasts until so many of the group "backlog" have arrived.
func (r *Rig) alongside(source sim.Source, lane string, rate float64, backlog int) sim.Load {
	enough := func(sent int) bool { return sent > 0 && r.Checker.Arrived("backlog") == backlog }
	// Ten minutes' worth at most, so that a lost backlog ends the trial.
	return sim.Load{Source: source.In(lane), Count: int(rate * 600), Rate: rate, Group: lane, Enough: enough}
}

func recovery(ctx context.Context, b *Bench) error {
	// A Shovel needs five minutes for the whole backlog, and its live reports wait for all of it.
	whole, part := b.Size(100000), b.Size(5000)
	c := b.Against(ctx, fmt.Sprintf("40 live reports a second while %d drain", whole), thin(), afterOutage(whole),
		Target{Figure: "live p99 ms", AtMost: 500})
	c.Long, c.Baseline = true, b.baseline(ctx, thin(), afterOutage(part))
	c.BaselineName += fmt.Sprintf(", a backlog of only %d", part)
	b.Note("live reports start when the first of the backlog arrives; the wait for that is the figure \"reconnect\"")
	return b.Measure(c)
}

func afterOutage(count int) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		if err := r.StartAll(ctx); err != nil {
			return nil, err
		}
		r.Link.Cut()
		if err := r.Send(ctx, sim.Load{Source: past(seed, count).Surface, Count: count, Group: "backlog"}); err != nil {
			return nil, err
		}
		// A real outage's reports come over hours, so the relay has kept up with them.
		if r.setup.prefetch == 0 {
			if err := emptied(ctx, r.Province.Access, lab.UplinkQueue, lab.MonitorQueue); err != nil {
				return nil, err
			}
		}
		r.Link.Restore()
		restored := time.Now()
		lab.Poll(patience, func() bool { return r.Checker.Arrived("backlog") > 0 })
		meter, began := StartMeter(r.Processes()), time.Now()
		err := r.sendAndAwait(ctx, r.alongside(network(seed, 2400).Surface, envelope.LaneLive, 40, count))
		if err != nil {
			return nil, err
		}
		return slices.Concat(Percentiles("live", r.Checker.Latencies("live")), []Figure{
			{"backlog reports/s", float64(count) / time.Since(began).Seconds()},
			Milliseconds("reconnect", began.Sub(restored)),
		}, meter.Shares(r.Processes())), nil
	}
}

func mixed(ctx context.Context, b *Bench) error {
	const files = 2
	size := min(b.Size(8e6), envelope.MaxBody)
	work := func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		if err := r.StartAll(ctx); err != nil {
			return nil, err
		}
		err := r.sendAndAwait(ctx,
			sim.Load{Source: network(seed, 1).Radar(size), Count: files, Group: "backlog"},
			r.alongside(network(seed, 2400).Surface, envelope.LaneLive, 20, files),
			r.alongside(network(seed, 100).Noise(400), envelope.LaneUrgent, 2, files))
		if err != nil {
			return nil, err
		}
		radar := Figure{
			"radar kB/s",
			float64(files*size) / 1000 / r.Checker.Latencies("backlog").Percentile(100).Seconds(),
		}
		return append(slices.Concat(Percentiles("live", r.Checker.Latencies("live")),
			Percentiles("urgent", r.Checker.Latencies("urgent"))), radar), nil
	}
	c := b.Against(ctx, fmt.Sprintf("20 live and 2 urgent a second among radar files of %g MB", float64(size)/1e6),
		thin(), work, Target{Figure: "live p99 ms", AtMost: 500}, Target{Figure: "urgent p99 ms", AtMost: 500})
	c.Long = true
	return b.Measure(c)
}
