package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

const secondTopic = "[[topic]]\nname = \"REGIONAL\""

func splitRow(ctx context.Context, b *Bench) error {
	b.Note("two topics each have a backlog of bundles waiting in the national broker; the clock runs from the start " +
		"of the ingests")
	setup, count := Setup{Options: lab.Options{Topic: secondTopic}}, b.Size(20000)
	return b.Measure(Case{
		Name:         "an ingest for each of two topics",
		Metrelay:     b.Trial(ctx, setup, twoTopics(count, "", secondTopic)),
		BaselineName: "one for both",
		Baseline:     b.Trial(ctx, setup, twoTopics(count, "[[topic]]\nname = \"OBS\"\n"+secondTopic)),
	})
}

// twoTopics starts an ingest with each of the settings.
func twoTopics(count int, settings ...string) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		if err := r.StartUplink(); err != nil {
			return nil, err
		}
		for i, topic := range []string{"OBS", "REGIONAL"} {
			stations, q := past(seed, 2*count).Surface, "Q."+topic
			own := sim.Source(func(n int) *envelope.Report { return stations(2*n + i) }).In(envelope.LaneBacklog)
			err := r.Send(ctx, sim.Load{Source: own, Count: count, Exchange: "X." + topic})
			err = errors.Join(err, emptied(ctx, r.Province.Access, q+".TO.BABJ", q+".Monitor", q+".PARKED.1"))
			if err != nil {
				return nil, err
			}
			for name, as := range map[string]string{".TO.CIMISS": lab.CIMISSQueue, ".TO.MICAPS": lab.MICAPSQueue} {
				go sim.Consume(ctx, r.National.AMQP, q+name, func(d *amqp.Delivery) { r.Checker.TickDelivery(as, d) })
			}
		}
		meter, began := StartMeter(r.Processes()), time.Now()
		for i, text := range settings {
			config := filepath.Join(r.Dir, fmt.Sprint("ingest", i, ".toml"))
			if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
				return nil, err
			}
			if _, err := r.National.StartServer("--config", config); err != nil {
				return nil, err
			}
		}
		if err := r.Await(ctx); err != nil {
			return nil, err
		}
		groups := r.Processes()
		for i, pid := range groups["ingest"] {
			groups[fmt.Sprint("ingest ", i+1)] = []int{pid}
		}
		delete(groups, "ingest")
		return append([]Figure{{rateFigure, float64(2*count) / time.Since(began).Seconds()}},
			meter.Shares(groups)...), nil
	}
}
