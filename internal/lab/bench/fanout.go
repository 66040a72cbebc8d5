package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

const subscriberPrefix = "Q.OBS.TO."

// subscriberQueues names the queues of so many subscribers. The first two are in every national topology.
func subscriberQueues(count int) []string {
	queues := []string{lab.CIMISSQueue, lab.MICAPSQueue}
	for len(queues) < count {
		queues = append(queues, fmt.Sprint(subscriberPrefix, "S", len(queues)+1))
	}
	return queues
}

// subscribe makes or changes the national subscription of each queue.
func (r *Rig) subscribe(queues []string, flags ...string) error {
	for _, queue := range queues {
		name := strings.TrimPrefix(queue, subscriberPrefix)
		args := slices.Concat([]string{"subscribe"}, flags, r.National.Flags(), []string{name})
		if err := r.Programs.Run("metctl", args...); err != nil {
			return err
		}
	}
	return nil
}

func fanout(ctx context.Context, b *Bench) error {
	queues := subscriberQueues(20)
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
			if err := r.subscribe(queues[2:]); err != nil {
				return nil, err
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
