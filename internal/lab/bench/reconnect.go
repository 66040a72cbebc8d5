package bench

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

func reconnect(ctx context.Context, b *Bench) error {
	b.Note("the link is cut for 15 to 20 s, by the seed, so that its return does not keep step with a sender's retries")
	b.Note("the clock runs from its return until both national consumers have a report that waited, and all of them")
	work := func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		if err := r.StartAll(ctx); err != nil {
			return nil, err
		}
		spread := rand.New(rand.NewPCG(seed, 0)).Int64N(int64(5 * time.Second))
		outage := time.Duration(float64(15*time.Second+time.Duration(spread)) * b.Scale)
		r.Link.Cut()
		end := time.Now().Add(outage)
		if err := r.Send(ctx, steadyLoad(seed, 10, outage)); err != nil {
			return nil, err
		}
		broker.Sleep(ctx, time.Until(end))
		r.Link.Restore()
		restored := time.Now()
		first := r.awaitArrivals(ctx, "live", 1)
		if err := r.Await(ctx); err != nil {
			return nil, err
		}
		return []Figure{
			Milliseconds("first report", first.Sub(restored)),
			Milliseconds("last report", time.Since(restored)),
		}, nil
	}
	return b.Measure(b.Against(ctx, "10 reports a second wait while the link is cut", thin(), work,
		Target{Figure: "first report ms", AtMost: 1000}))
}
