package chaos

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// The two ways in which reports enter. Most are published, as files at that rate would measure the disk.
const (
	published = "published"
	written   = "written"
)

const filesPerSecond = 10

func (r *run) publish(ctx context.Context, enough func(int) bool) error {
	stations := sim.Network{Seed: r.Seed, Stations: 70000, Start: time.Now().Truncate(time.Minute), Step: time.Minute}
	load := sim.Load{
		Source:  stations.Surface,
		Count:   math.MaxInt,
		Rate:    r.Rate,
		Burst:   250 * time.Millisecond,
		Enough:  enough,
		Checker: r.checker,
		Group:   published,
	}
	return load.Send(ctx, r.Province.AMQP)
}

// radarBacklog sends at once the files that take the link some 16 s. Live reports must pass them.
func radarBacklog(r *run) (func() error, error) {
	const files, size = 4, 5_000_000
	radars := sim.Network{Seed: r.Seed, Start: time.Now().Truncate(time.Hour).Add(-24 * time.Hour)}.Radar(size)
	first := r.radarFiles
	r.radarFiles += files
	load := sim.Load{
		Source:  func(i int) *envelope.Report { return radars(first + i) },
		Count:   files,
		Checker: r.checker,
		Group:   "radar",
	}
	r.sendAside(load)
	return func() error { return nil }, nil
}

// startAgent runs station-client as a gateway, and returns the folder that it watches.
func (r *run) startAgent() (string, error) {
	watched := filepath.Join(r.Dir, "watched")
	if err := os.Mkdir(watched, 0o700); err != nil {
		return "", err
	}
	r.agent = &lab.Process{
		Name: "station-client", Path: r.Programs("station-client"), Log: filepath.Join(r.Dir, "agent.log"),
		Args: []string{
			"run", "--broker", r.Province.AMQP, "--sender", "GATEWAY", "--centre", lab.Centre,
			"--state", filepath.Join(r.Dir, "agent"), "--watch", watched,
		},
	}
	return watched, r.agent.Start()
}

func (r *run) writeFiles(ctx context.Context, dir string, enough func(int) bool) error {
	// Another seed gives these stations other bodies than their published namesakes.
	stations := sim.Network{
		Seed:     ^r.Seed,
		Stations: 60 * filesPerSecond,
		Start:    time.Now().Truncate(time.Minute),
		Step:     time.Minute,
	}
	for i := 0; !enough(i) && broker.Sleep(ctx, time.Second/filesPerSecond); i++ {
		station, at := stations.Turn(i)
		r.checker.Expect(station.FileName(at), station.BUFR(at), written, time.Now())
		if _, err := station.Write(dir, at); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) startConsumers(ctx context.Context) {
	go sim.Consume(ctx, r.Province.AMQP, lab.ProcessorQueue, func(*amqp.Delivery) {})
	r.startCIMISS = func() {
		ctx, stop := context.WithCancel(ctx)
		r.stopCIMISS = stop
		go r.checker.Consume(ctx, r.National.AMQP, lab.CIMISSQueue)
	}
	r.startCIMISS()
	var withheld string
	go sim.Consume(ctx, r.National.AMQP, lab.MICAPSQueue, func(d *amqp.Delivery) {
		if r.Withhold && (withheld == "" || withheld == d.MessageId) {
			withheld = d.MessageId
			return
		}
		r.checker.TickDelivery(lab.MICAPSQueue, d)
	})
}
