package bench

import (
	"context"
	"errors"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

func lan(ctx context.Context, b *Bench) error {
	b.Note("the clock runs from the start of the relay or Shovel; the broker's limit is a publisher straight into " +
		"the same two queues")
	b.Note("for two forms that publisher sends what the ingest does: a copy for each subscriber, in its form")
	for _, size := range []struct {
		name         string
		nodes, count int
	}{{"one node", 0, b.Size(30000)}, {"three nodes behind HAProxy", 3, b.Size(15000)}} {
		setup := Setup{Nodes: size.nodes}
		c := b.Against(ctx, size.name, setup, drain(surface(size.count)),
			Target{Figure: rateFigure, Ratio: true, AtLeast: 0.9})
		c.Metrelay = withShareOfLimit(c.Metrelay, "the broker's limit", b.baseline(ctx, setup, direct(size.count, nil)))
		c.Metrelay = withShareOfLimit(c.Metrelay, "its limit for two forms",
			b.baseline(ctx, setup, direct(size.count, twoForms)))
		if err := b.Measure(c); err != nil {
			return err
		}
	}
	return nil
}

// withShareOfLimit compares the first figure of two trials.
func withShareOfLimit(ours Trial, name string, limit Trial) Trial {
	return func(seed uint64) ([]Figure, error) {
		figures, err := ours(seed)
		if err != nil {
			return nil, err
		}
		most, err := limit(seed)
		if err != nil {
			return nil, err
		}
		return append(figures, Figure{name + ", " + rateFigure, most[0].Value},
			Figure{"% of " + name, 100 * figures[0].Value / most[0].Value}), nil
	}
}

// direct publishes to the national broker, with no province before it.
func direct(count int, as func(*envelope.Report) []broker.Message) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		if err := r.StartNational(ctx); err != nil {
			return nil, err
		}
		load, began := sim.Load{Source: past(seed, count).Surface, Count: count, As: as, Checker: r.Checker}, time.Now()
		err := errors.Join(load.Send(ctx, r.National.AMQP), r.Await(ctx))
		return []Figure{{rateFigure, float64(count) / time.Since(began).Seconds()}}, err
	}
}

func twoForms(r *envelope.Report) (msgs []broker.Message) {
	for subscriber, form := range map[string]envelope.Form{"CIMISS": envelope.CTS2, "MICAPS": envelope.Raw} {
		msgs = append(msgs,
			broker.Message{Exchange: "X.OBS.OUT." + subscriber, Key: r.Key, Publishing: r.Publishing(form)})
	}
	return msgs
}
