package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// soakSamples are spread evenly over the soak.
const soakSamples = 60

func soak(ctx context.Context, b *Bench) error {
	setup := far()
	retention := max(b.Soak/10, time.Minute).Round(time.Second).String()
	setup.Settings, setup.Topic = fmt.Sprintf("retention = %q", retention), fmt.Sprintf("journal_age = %q", retention)
	c := Case{
		Name:     fmt.Sprint("1,200 a second for ", b.Soak),
		Long:     true,
		Metrelay: b.Trial(ctx, setup, levelsOff(b.Soak)),
	}
	for _, server := range []string{"relay", "ingest"} {
		for _, gauge := range []string{"memory MB", "disk MB", "goroutines"} {
			c.Targets = append(c.Targets, Target{Figure: server + " " + gauge + ", growth", AtMost: 1.2})
		}
	}
	b.Note("growth is the peak of the last third over the peak of the middle third; " +
		"steady growth from nothing gives 1.5")
	return b.Measure(c)
}

func levelsOff(d time.Duration) Work {
	return func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		if err := r.StartAll(ctx); err != nil {
			return nil, err
		}
		go sim.Consume(ctx, r.Province.AMQP, lab.ProcessorQueue, func(*amqp.Delivery) {})
		meter, sent := StartMeter(r.Processes()), make(chan error, 1)
		go func() { sent <- r.sendAndAwait(ctx, steadyLoad(seed, nationalRate, d)) }()
		var samples [][]Figure
		var worst time.Duration
		for tick := time.Tick(d / soakSamples); len(samples) < soakSamples && ctx.Err() == nil; {
			select {
			case <-tick:
			case <-ctx.Done():
			}
			sample, err := r.gauges()
			if err != nil {
				return nil, err
			}
			samples = append(samples, sample)
			r.Checker.Forget(time.Now().Add(-5 * time.Minute))
			if l := r.Checker.Latencies("live"); len(l) > 0 {
				worst = max(worst, l.Percentile(99))
			}
		}
		if err := <-sent; err != nil {
			return nil, err
		}
		return slices.Concat([]Figure{Milliseconds("p99 of the worst period", worst)}, growth(samples),
			meter.Shares(r.Processes())), nil
	}
}

func growth(samples [][]Figure) (figures []Figure) {
	for i, gauge := range samples[0] {
		var peaks [3]float64
		for at, sample := range samples {
			third := 3 * at / len(samples)
			peaks[third] = max(peaks[third], sample[i].Value)
		}
		figures = append(figures, Figure{gauge.Name, peaks[2]}, Figure{gauge.Name + ", growth", peaks[2] / peaks[1]})
	}
	return figures
}

func (r *Rig) gauges() (figures []Figure, err error) {
	for i, server := range []*lab.Server{r.Province.Servers[0], r.National.Servers[0]} {
		name := [...]string{"relay", "ingest"}[i]
		usage, usageErr := lab.UsageOf(server.PID())
		goroutines, metricErr := server.Metric("go_goroutines")
		figures = append(figures, megabytes(name+" memory", usage.Memory),
			megabytes(name+" disk", diskUse(server.State)), Figure{name + " goroutines", goroutines})
		err = errors.Join(err, usageErr, metricErr)
	}
	return append(figures,
		megabytes("brokers' disk", diskUse(r.brokers.Province.Dir)+diskUse(r.brokers.National.Dir))), err
}

// diskUse passes over files that vanish while it looks.
func diskUse(dir string) (bytes int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
