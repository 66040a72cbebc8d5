package bench

import "context"

func batches(ctx context.Context, b *Bench) error {
	b.Note("the clock runs from the start of the relay or Shovel until every subscriber has the last report")
	b.Note("the Shovel's far exchange feeds the same queues, with a message for each report")
	for _, c := range []struct {
		name                      string
		subscribers, nodes, count int
		ratio                     float64
	}{
		{"2 subscribers, one node", 2, 0, 30000, 3},
		{"20 subscribers, one node", 20, 0, 8000, 10},
		{"2 subscribers, three nodes behind HAProxy", 2, 3, 15000, 3},
	} {
		setup := Setup{Nodes: c.nodes, Queues: subscriberQueues(c.subscribers)}
		target := Target{Figure: rateFigure, Ratio: true, AtLeast: c.ratio}
		work := inBatches(drain(surface(b.Size(c.count))))
		if err := b.Measure(b.Against(ctx, c.name, setup, work, target)); err != nil {
			return err
		}
	}
	return nil
}

// inBatches gives each of the rig's queues a subscription in the batch form before the work.
// The baseline gets the queues that single reports would have.
func inBatches(work Work) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		flags := []string{"--form", "batch"}
		if r.setup.prefetch > 0 {
			flags = nil
		}
		if err := r.subscribe(r.setup.Queues, flags...); err != nil {
			return nil, err
		}
		return work(ctx, r, seed)
	}
}
