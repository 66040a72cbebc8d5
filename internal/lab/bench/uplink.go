package bench

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

const (
	rateFigure = "reports/s"
	// handshakes is about what opening the connections puts on the link.
	handshakes = 4 << 10
)

// thin is a provincial line of 2 Mbit/s.
func thin() Setup {
	return Setup{Options: lab.Options{Link: &lab.Shape{Rate: 2e6, RTT: 40 * time.Millisecond}}}
}

// backlog makes a trial's reports.
type backlog func(seed uint64) (source sim.Source, count int)

func surface(count int) backlog {
	return func(seed uint64) (sim.Source, int) { return past(seed, count).Surface, count }
}

func uplink(ctx context.Context, b *Bench) error {
	type input struct {
		name    string
		backlog backlog
		ratio   float64
	}
	noise := func(seed uint64) (sim.Source, int) { return past(seed, b.Size(30)).Noise(30 << 10), b.Size(30) }
	inputs := []input{
		{"simulated surface reports", surface(b.Size(2400)), 10},
		{"30 KiB bodies that do not compress", noise, 0.95},
	}
	if b.Corpus == "" {
		b.Note("give --corpus to measure real files as well")
	} else {
		stations, mix, err := readCorpus(b.Corpus)
		if err != nil {
			return err
		}
		inputs = append(inputs, input{"the corpus's surface reports", carrying(stations), 10},
			input{"the corpus's real mix", carrying(mix), 2})
	}
	b.Note("the clock runs from the link's first 4 KiB until both national consumers have the last report")
	for _, in := range inputs {
		target := Target{Figure: rateFigure, Ratio: true, AtLeast: in.ratio}
		if err := b.Measure(b.Against(ctx, in.name, thin(), drain(in.backlog), target)); err != nil {
			return err
		}
	}
	return nil
}

// drain times a backlog from the uplink's queue to the national consumers.
func drain(reports backlog) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		source, count := reports(seed)
		if err := errors.Join(r.fillUplink(ctx, source, count), r.StartNational(ctx)); err != nil {
			return nil, err
		}
		meter, began := StartMeter(r.Processes()), r.firstBytes(ctx)
		if err := r.StartUplink(); err != nil {
			return nil, err
		}
		if err := r.Await(ctx); err != nil {
			return nil, err
		}
		figures := []Figure{{rateFigure, float64(count) / time.Since(<-began).Seconds()}}
		if r.hasLink() {
			figures = append(figures, r.bytesOnLink(count))
		}
		return append(figures, meter.Shares(r.Processes())...), nil
	}
}

func (r *Rig) hasLink() bool { return r.Link != nil || r.packets != nil }

// sent is the bytes that have crossed the rig's link, of either kind.
func (r *Rig) sent() int64 {
	if r.packets != nil {
		return r.packets.Sent()
	}
	return r.Link.Sent()
}

func (r *Rig) bytesOnLink(reports int) Figure {
	return Figure{"bytes a report on the link", float64(r.sent()) / float64(reports)}
}

// fillUplink puts reports in the uplink's queue alone, as the province's other queues are read during an outage.
func (r *Rig) fillUplink(ctx context.Context, source sim.Source, count int) error {
	const exchange = "X.BENCH.BACKLOG"
	err := r.Province.Do(func(ch *amqp.Channel) error {
		return errors.Join(ch.ExchangeDeclare(exchange, "fanout", true, false, false, false, nil),
			ch.QueueBind(lab.UplinkQueue, "", exchange, false, nil))
	})
	if err != nil {
		return err
	}
	return r.Send(ctx, sim.Load{Source: source, Count: count, Exchange: exchange, Group: "backlog"})
}

// firstBytes gives the moment when reports begin to cross the link. With no link, that is now.
func (r *Rig) firstBytes(ctx context.Context) <-chan time.Time {
	began := make(chan time.Time, 1)
	go func() {
		asked := time.Now()
		for r.hasLink() && r.sent() < handshakes && ctx.Err() == nil {
			if tally := r.Checker.Tally(); tally.Arrived == tally.Sent {
				began <- asked // So small a backlog counts its handshakes too.
				return
			}
			time.Sleep(time.Millisecond)
		}
		began <- time.Now()
	}()
	return began
}
