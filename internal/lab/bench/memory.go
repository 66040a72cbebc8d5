package bench

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func memory(ctx context.Context, b *Bench) error {
	count := b.Size(1000000)
	return b.Measure(Case{
		Name: fmt.Sprint("a backlog of ", count), Long: true,
		Metrelay: b.Trial(ctx, Setup{Options: lab.Options{Link: &lab.Shape{}}}, wholeBacklog(count)),
		Targets:  []Target{{Figure: "relay peak MB", AtMost: 150}, {Figure: "ingest peak MB", AtMost: 150}},
	})
}

// wholeBacklog makes each server start with all the reports waiting: the relay parks them behind a cut link, then
// sends them to an ingest that is not running yet.
func wholeBacklog(count int) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		r.Link.Cut()
		// No processor runs here, and its queue would only slow the filling.
		err := r.Province.Do(func(ch *amqp.Channel) error {
			return ch.QueueUnbind(lab.ProcessorQueue, "R.#", lab.Exchange, nil)
		})
		if err := errors.Join(err, r.Send(ctx, sim.Load{Source: past(seed, count).Surface, Count: count})); err != nil {
			return nil, err
		}
		if err := r.StartUplink(); err != nil {
			return nil, err
		}
		if err := emptied(ctx, r.Province.Access, lab.UplinkQueue, lab.MonitorQueue); err != nil {
			return nil, err
		}
		r.Link.Restore()
		if err := emptied(ctx, r.Province.Access, "Q.OBS.PARKED.1"); err != nil {
			return nil, err
		}
		if err := r.StartNational(ctx); err != nil {
			return nil, err
		}
		if err := r.Await(ctx); err != nil {
			return nil, err
		}
		relay, relayErr := lab.UsageOf(r.Province.Servers[0].PID())
		ingest, ingestErr := lab.UsageOf(r.National.Servers[0].PID())
		return []Figure{
			megabytes("relay peak", relay.PeakMemory),
			megabytes("ingest peak", ingest.PeakMemory),
		}, errors.Join(relayErr, ingestErr)
	}
}

func megabytes(name string, bytes int64) Figure { return Figure{name + " MB", float64(bytes) / 1e6} }
