package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/monitor/feed"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	pollEvery                          = time.Second
	bytesFigure, soonFigure, inASecond = "bytes a report", "% within 0.25 s", "% within 1 s"
)

// An audience is consumers that each want every report, behind one link that counts their bytes.
type audience struct {
	link  *lab.Link
	ready atomic.Int64

	mu     sync.Mutex
	delays map[[2]string]time.Duration // by consumer and UUID
}

func (a *audience) tick(consumer, uuid, sendTime string) {
	sent, _ := envelope.ParseTime(sendTime) // If it is wrong, the report counts as late.
	a.mu.Lock()
	defer a.mu.Unlock()
	a.delays[[2]string{consumer, uuid}] = time.Since(sent)
}

// await returns the delays once so many copies have arrived, and starts counting anew.
func (a *audience) await(copies int) (delays sim.Latencies, err error) {
	if !lab.Poll(patience, func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		if delays = slices.Sorted(maps.Values(a.delays)); len(delays) == copies {
			clear(a.delays)
		}
		return len(delays) == copies
	}) {
		err = fmt.Errorf("%d of %d copies arrived", len(delays), copies)
	}
	return delays, err
}

func (a *audience) poll(ctx context.Context, server, name string, phase time.Duration) error {
	client, cursor := &http.Client{Transport: &http.Transport{}}, ""
	defer client.CloseIdleConnections()
	broker.Sleep(ctx, phase)
	for tick := time.Tick(pollEvery); ctx.Err() == nil; <-tick {
		response, err := client.Get(server + "/api/v1/pull?cursor=" + cursor)
		if err != nil {
			return err
		}
		var page feed.Page
		err = errors.Join(json.NewDecoder(response.Body).Decode(&page), response.Body.Close())
		if err != nil || page.Cursor == "" {
			return errors.Join(err, errors.New("a pull failed: "+response.Status))
		}
		if cursor == "" {
			a.ready.Add(1)
		}
		cursor = page.Cursor
		for _, r := range page.Reports {
			a.tick(name, r.UUID, r.SendTime)
		}
	}
	return nil
}

func (b *Bench) serveAudience(consumers int, push bool) Work {
	return func(ctx context.Context, r *Rig, seed uint64) (_ []Figure, err error) {
		if _, err := r.National.StartServer(); err != nil {
			return nil, err
		}
		a := &audience{link: lab.NewLink(lab.Shape{}), delays: map[[2]string]time.Duration{}}
		defer a.link.Close()
		ctx, stop := context.WithCancel(ctx)
		var pollers errgroup.Group
		defer func() { stop(); err = errors.Join(err, pollers.Wait()) }()
		viaAMQP, viaHTTP := a.link.Via(r.National.AMQP), a.link.Via(r.National.HTTP)
		for i := range consumers {
			name := fmt.Sprint("S", i)
			if !push {
				pollers.Go(func() error {
					return a.poll(ctx, viaHTTP, name, pollEvery*time.Duration(i)/time.Duration(consumers))
				})
				continue
			}
			err := b.Programs.Run("metctl", append([]string{"subscribe", name}, r.National.Flags()...)...)
			if err != nil {
				return nil, err
			}
			a.ready.Add(1)
			go sim.Consume(ctx, viaAMQP, "Q.OBS.TO."+name, func(d *amqp.Delivery) {
				a.tick(name, d.MessageId, fmt.Sprint(d.Headers["SendTime"]))
			})
		}
		lab.Poll(patience, func() bool { return a.ready.Load() == int64(consumers) })
		return a.measure(ctx, viaAMQP, network(seed, 2400).Surface, b.Size(30), consumers)
	}
}

// measure starts once a first report has reached everyone, which leaves the consumers' handshakes out.
func (a *audience) measure(
	ctx context.Context,
	url string,
	source sim.Source,
	count, consumers int,
) (figures []Figure, err error) {
	for _, load := range []sim.Load{{Count: 1, Source: func(int) *envelope.Report {
		return source(count)
	}}, {Count: count, Rate: 5, Source: source}} {
		before := a.link.Sent() + a.link.Received()
		if err := load.Send(ctx, url); err != nil {
			return nil, err
		}
		delays, err := a.await(load.Count * consumers)
		if err != nil {
			return nil, err
		}
		figures = []Figure{
			{bytesFigure, float64(a.link.Sent()+a.link.Received()-before) / float64(load.Count)},
			{soonFigure, delays.Within(250 * time.Millisecond)},
			{inASecond, delays.Within(time.Second)},
			Milliseconds("p50", delays.Percentile(50)),
		}
	}
	return figures, nil
}

func pushPull(ctx context.Context, b *Bench) error {
	b.Note("5 reports a second; a poller asks once a second over a kept connection; bytes are the publisher's and " +
		"all consumers', both ways")
	var consumers []float64
	first := len(b.report.Results)
	for _, n := range []int{1, 10, 30, 100} {
		err := b.Measure(Case{
			Name:         fmt.Sprintf("n=%d consumers", n),
			Long:         true,
			Metrelay:     b.Trial(ctx, Setup{}, b.serveAudience(n, true)),
			BaselineName: "polling",
			Baseline:     b.Trial(ctx, Setup{}, b.serveAudience(n, false)),
		})
		if err != nil {
			return err
		}
		if len(b.report.Results) > first+len(consumers) { // --case may have left it out.
			consumers = append(consumers, float64(n))
		}
	}
	if b.Plots == "" || len(consumers) == 0 {
		return nil
	}
	p := plot{axis: "consumers", xs: consumers, results: b.report.Results[first:], ours: "subscription"}
	return errors.Join(p.write(b.Plots, "push-pull-bytes.svg", bytesFigure),
		p.write(b.Plots, "push-pull-deadline.svg", soonFigure, inASecond))
}
