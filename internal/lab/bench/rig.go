package bench

import (
	"context"
	"errors"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// patience is how long nothing may arrive before the rest counts as lost. A radar file takes half a minute.
const patience = 90 * time.Second

// Setup describes the lab of one trial.
type Setup struct {
	lab.Options
	Nodes int
	// Packets, if set in place of Link, puts the uplink on a packet link, with the trial's seed.
	Packets *lab.PacketShape
	// PacketsAtStation puts that link between a station and the province instead.
	PacketsAtStation bool
	// Queues are those whose consumers the Checker waits for; CIMISS's and MICAPS's unless set.
	Queues []string
	// ConsumerLine, if set, is a link of its own for each of them.
	ConsumerLine *lab.Shape

	prefetch int // set for the baseline
}

// Rig is a lab on new virtual hosts, with nothing started yet.
type Rig struct {
	*lab.Lab
	Checker *sim.Checker

	setup   Setup
	brokers *lab.Brokers
	packets *lab.PacketLink
}

// StationBroker is the province's broker, as a station reaches it.
func (r *Rig) StationBroker() string {
	if r.setup.PacketsAtStation {
		return r.packets.URL
	}
	return r.Province.AMQP
}

// StartNational readies the far end, and starts the checker's consumers.
func (r *Rig) StartNational(ctx context.Context) error {
	for _, queue := range r.setup.Queues {
		url := r.National.AMQP
		if r.setup.ConsumerLine != nil {
			line := lab.NewLink(*r.setup.ConsumerLine)
			context.AfterFunc(ctx, line.Close)
			url = line.Via(url)
		}
		go r.Checker.Consume(ctx, url, queue)
	}
	if r.setup.prefetch == 0 {
		_, err := r.National.StartServer()
		return err
	}
	return r.National.Do(func(ch *amqp.Channel) error {
		err := ch.QueueUnbind(lab.IngestQueue, "R.#", lab.Exchange, nil)
		for _, queue := range r.setup.Queues {
			err = errors.Join(err, ch.QueueBind(queue, "R.#", lab.Exchange, false, nil))
		}
		return err
	})
}

// StartUplink starts the relay or the Shovel.
func (r *Rig) StartUplink() error {
	if r.setup.prefetch > 0 {
		return r.StartShovel(r.setup.prefetch)
	}
	_, err := r.Province.StartServer()
	return err
}

// StartAll starts both ends, and returns when a first report has passed.
func (r *Rig) StartAll(ctx context.Context) error {
	if err := r.StartNational(ctx); err != nil {
		return err
	}
	if err := r.StartUplink(); err != nil {
		return err
	}
	return r.sendAndAwait(ctx, sim.Load{Source: network(0, 1).Noise(16), Count: 1, Group: "first"})
}

// Send publishes a load to the province, for the checker to expect.
func (r *Rig) Send(ctx context.Context, load sim.Load) error {
	load.Checker = r.Checker
	return load.Send(ctx, r.Province.AMQP)
}

// Await returns nil when all that was sent has reached every consumer unchanged.
func (r *Rig) Await(ctx context.Context) error { return r.Checker.Await(ctx, patience) }

// Processes groups the rig's processes for a Meter.
func (r *Rig) Processes() map[string][]int {
	groups := map[string][]int{"load, link, consumers": {os.Getpid()}}
	for name, c := range map[string]*lab.Cluster{
		"provincial broker": r.brokers.Province, "national broker": r.brokers.National,
	} {
		for _, n := range c.Nodes {
			groups[name] = append(groups[name], n.PID())
		}
		if c.HAProxy != nil {
			groups["HAProxy"] = append(groups["HAProxy"], c.HAProxy.PID())
		}
	}
	for name, t := range map[string]*lab.Tier{"relay": r.Province, "ingest": r.National} {
		for _, s := range t.Servers {
			groups[name] = append(groups[name], s.PID())
		}
	}
	return groups
}

// network is stations whose first reports are of this minute.
func network(seed uint64, stations int) sim.Network {
	return sim.Network{Seed: seed, Stations: stations, Start: time.Now().Truncate(time.Minute), Step: time.Minute}
}

// past is 2,400 stations whose count of hourly reports ends before this hour.
func past(seed uint64, count int) sim.Network {
	const stations = 2400
	hours := time.Duration(count/stations+2) * time.Hour
	return sim.Network{
		Seed:     seed,
		Stations: stations,
		Start:    time.Now().Truncate(time.Hour).Add(-hours),
		Step:     time.Hour,
	}
}
