package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func fanout(ctx context.Context, b *Bench) error {
	queues := []string{lab.CIMISSQueue, lab.MICAPSQueue}
	var added []string
	for len(queues) < 20 {
		added = append(added, fmt.Sprint("S", len(queues)+1))
		queues = append(queues, "Q.OBS.TO."+added[len(added)-1])
	}
	b.Note("a report has arrived when all 20 have it, and a run that loses one fails")
	for _, c := range []struct {
		name        string
		size, count int
		rate        float64
		line        *lab.Shape // to each subscriber
		targets     []Target
	}{
		{"10 a second of 30 KB", 30e3, b.Size(50), 10, nil, nil},
		{"10 a second of 5 KB, 1 Mbit/s to each", 5e3, b.Size(50), 10, &lab.Shape{Rate: 1e6}, nil},
		{"30 KB as fast as they pass", 30e3, b.Size(1000), 0, nil, []Target{{Figure: rateFigure, AtLeast: 200}}},
	} {
		work := func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
			for _, name := range added {
				err := b.Programs.Run("metctl", append([]string{"subscribe", name}, r.National.Flags()...)...)
				if err != nil {
					return nil, err
				}
			}
			if err := r.StartAll(ctx); err != nil {
				return nil, err
			}
			meter, began := StartMeter(r.Processes()), time.Now()
			err := r.sendAndAwait(ctx,
				sim.Load{Source: network(seed, 2400).Noise(c.size), Count: c.count, Rate: c.rate, Group: "live"})
			if err != nil {
				return nil, err
			}
			rate := []Figure{{rateFigure, float64(c.count) / time.Since(began).Seconds()}}
			return slices.Concat(rate, Percentiles("live", r.Checker.Latencies("live")),
				meter.Shares(r.Processes())), nil
		}
		trial := b.Trial(ctx, Setup{Queues: queues, ConsumerLine: c.line}, work)
		if err := b.Measure(Case{Name: c.name, Metrelay: trial, Targets: c.targets}); err != nil {
			return err
		}
	}
	return nil
}
