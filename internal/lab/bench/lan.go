package bench

import (
	"context"
	"errors"
	"time"

	"github.com/metrelay/metrelay/internal/lab/sim"
)

func lan(ctx context.Context, b *Bench) error {
	b.Note("the clock runs from the start of the relay or Shovel; the broker's limit is a publisher straight into the same two queues")
	for _, size := range []struct {
		name         string
		nodes, count int
	}{{"one node", 0, b.Size(30000)}, {"three nodes behind HAProxy", 3, b.Size(15000)}} {
		setup := Setup{Nodes: size.nodes}
		c := b.Against(ctx, size.name, setup, drain(surface(size.count)), Target{Figure: rateFigure, Ratio: true, AtLeast: 0.9})
		c.Metrelay = withShareOfLimit(c.Metrelay, b.baseline(ctx, setup, direct(size.count)))
		if err := b.Measure(c); err != nil {
			return err
		}
	}
	return nil
}

// withShareOfLimit compares the first figure of two trials.
func withShareOfLimit(ours, limit Trial) Trial {
	return func(seed uint64) ([]Figure, error) {
		figures, err := ours(seed)
		if err != nil {
			return nil, err
		}
		most, err := limit(seed)
		if err != nil {
			return nil, err
		}
		return append(figures, most[0], Figure{"% of the broker's limit", 100 * figures[0].Value / most[0].Value}), nil
	}
}

// direct publishes to the national broker, with no province before it.
func direct(count int) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		if err := r.StartNational(ctx); err != nil {
			return nil, err
		}
		load, began := sim.Load{Source: past(seed, count).Surface, Count: count, Checker: r.Checker}, time.Now()
		err := errors.Join(load.Send(ctx, r.National.AMQP), r.Await(ctx))
		return []Figure{{"the broker's limit, reports/s", float64(count) / time.Since(began).Seconds()}}, err
	}
}
