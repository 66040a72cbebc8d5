package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/topology"
)

// open gives every station an agent, and starts the ingest.
func (d *desk) open() {
	j, err := journalAt(d.National.AMQP)
	var entries []*journal.Entry
	for i := range d.stations {
		if i%entryReports == 0 {
			entries = append(entries, journal.NewEntry(journal.Heard))
		}
		id, centre := historyStation(i)
		last := entries[len(entries)-1]
		last.Heartbeats = append(last.Heartbeats,
			&envelope.Heartbeat{Sender: id, Centre: centre, Install: id, Version: "1", Clock: time.Now()})
	}
	if d.err = errors.Join(err, j.Write(d.ctx, entries...)); d.err == nil {
		_, d.err = startIndexed(d.ctx, d.National)
	}
}

func (d *desk) subscribe() {
	broker := d.National.Flags()
	for i := d.stations / 100; i > 0; i-- {
		id, _ := historyStation(i)
		d.metctl(map[int]string{1: "subscribe"}[i], "", "subscribe", broker, "--filter", fmt.Sprintf("IIIII == %q", id),
			"S"+id)
	}
	d.metctl("subscribe --dry-run", "", "subscribe", broker, "--dry-run", "TRIAL")
	d.metctl("subscriptions", "SA0001", "subscriptions", broker)
	d.metctl("subscriptions --published", sim.NationalHourly, "subscriptions", broker, "--published", "--since", "2h")
	d.timed("subscribe --from, until it has caught up", "", func() (string, error) {
		err := d.Programs.Run("metctl",
			slices.Concat([]string{"subscribe"}, broker, []string{"--from", "2h", "LATE"})...)
		return "", errors.Join(err, filled(d.National.Access, "Q.OBS.TO.LATE", d.stations*99/100))
	})
	d.metctl("unsubscribe", "", "unsubscribe", broker, "--yes", "LATE")
	d.timedUntilRead("subscribe --from in batches, until read", "Q.OBS.TO.LATE",
		slices.Concat([]string{"subscribe"}, broker, []string{"--form", "batch", "--from", "2h", "LATE"}))
	d.metctl("", "", "unsubscribe", broker, "--yes", "LATE")
}

// timedUntilRead times a command of metctl until a consumer of the queue has read an hour's reports.
func (d *desk) timedUntilRead(name, queue string, args []string) {
	ctx, cancel := context.WithTimeout(d.ctx, patience)
	defer cancel()
	d.timed(name, "", func() (string, error) {
		var running errgroup.Group
		running.Go(func() error { return d.Programs.Run("metctl", args...) })
		left := d.stations * 99 / 100
		sim.Consume(ctx, d.National.AMQP, queue, func(delivery *amqp.Delivery) {
			reports, _ := envelope.Unpack(delivery) // A failure shows as reports that do not come.
			if left -= len(reports); left <= 0 {
				cancel()
			}
		})
		if left > 0 {
			return "", errors.Join(running.Wait(), fmt.Errorf("%d reports did not reach %s", left, queue))
		}
		return "", running.Wait()
	})
}

func (d *desk) ask() {
	station := d.sample.Station
	for _, query := range [][2]string{
		{"server", "national"},
		{"status", "OBS"},
		{"choices", sim.NationalHourly},
		{"counts?by=station", "rows"},
		{"rates", "rows"},
		{"missing", "cause"},
		{"grid", "states"},
		{"map", station},
		{"station?station=" + station, "observations"},
		{"traffic", "hops"},
		{"trace?id=" + d.sample.UUID, d.sample.SHA256},
		{"agents", fmt.Sprintf(`"count":%d`, d.stations)},
		{"queues", "queues"},
		{"subscriptions", "SA0001"},
		{"published", "codes"},
		{"pull?from=3h&limit=" + strconv.Itoa(min(d.stations/3, 10000)), `"more":true`},
	} {
		d.get(query[0], query[1])
	}
	d.timed("GET /metrics", "", func() (string, error) {
		_, err := d.National.Servers[0].Metric("metrelay_active")
		return "", err
	})
}

func (d *desk) watch() {
	server := []string{"--server", d.National.HTTP}
	d.timed("status", "OBS, active", func() (string, error) {
		// It exits with 1 for an alarm, as on the reports that are missing here.
		out, _ := exec.CommandContext(d.ctx, d.Programs("metctl"), append([]string{"status"}, server...)...).Output()
		return string(out), nil
	})
	d.metctl("missing", sim.NationalHourly, "missing", server)
	d.metctl("missing, to CSV", "", "missing", server, "--from", "24h", "--out", d.path("missing.csv"))
	d.metctl("rates, to Excel", "", "rates", server, "--out", d.path("rates.xlsx"))
	d.metctl("trace --save", d.sample.SHA256, "trace", server, "--save", d.path("body"), d.sample.UUID)
	d.metctl("tail", "Z_SURF", "tail", d.National.Flags(), "--since", "3h", "--count", strconv.Itoa(d.stations))
	d.metctl("replay of an hour", "", "replay", server, "--queue", "MICAPS", "--by", "observation",
		"--from", d.sample.OTime, "--to", d.sample.OTime)
	d.timed("", "", func() (string, error) { return "", filled(d.National.Access, lab.MICAPSQueue, d.stations*99/100) })
	d.metctl("", "", "subscribe", d.National.Flags(), "--form", "batch", "AGAIN")
	d.timedUntilRead("replay of an hour in batches, until read", "Q.OBS.TO.AGAIN", slices.Concat([]string{"replay"},
		server, []string{"--queue", "AGAIN", "--by", "observation", "--from", d.sample.OTime, "--to", d.sample.OTime}))
}

func (d *desk) deliver() {
	marks := d.path("marks")
	d.deliverAll("a command", envelope.Raw, d.stations/10, func() int {
		return int(diskUse(marks))
	}, "--", "sh", "-c", `echo >> "$0"`, marks)
	for round, form := range []envelope.Form{envelope.Raw, envelope.Batch} {
		folder := d.path("delivered-" + string(form))
		d.deliverAll("a folder", form, d.stations, func() int {
			files, _ := filepath.Glob(filepath.Join(folder, "Z_*")) // The pattern is valid.
			return len(files)
		}, "--folder", folder)
		d.deliverAll("a broker", form, d.stations, func() int {
			q, _ := d.Province.Queue(lab.ProcessorQueue) // A failure shows as reports that do not come.
			return q.Messages - round*d.stations
		}, "--to-broker", d.Province.AMQP, "--to-exchange", lab.Exchange)
	}
}

// fill makes a national queue that holds so many reports in a form.
func (d *desk) fill(queue string, form envelope.Form, count int) error {
	endpoint, err := sim.Endpoint(d.National.AMQP)
	if err != nil {
		return err
	}
	client, err := endpoint.Connect(d.ctx, 1000)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Declare(queue, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}); err != nil {
		return err
	}
	source, reports := network(d.seed, count).Surface, make([]*envelope.Report, count)
	for i := range reports {
		reports[i] = source(i)
	}
	messages := routing.NewWriter(topology.Names{}).ToQueue(queue, form, reports)
	messages.Publish(client)
	_, refusal, err := messages.Await()
	return errors.Join(refusal, err)
}

// deliverAll fills a queue, and times metctl deliver until the target has it all.
func (d *desk) deliverAll(target string, form envelope.Form, count int, delivered func() int, args ...string) {
	queue := fmt.Sprint("Q.BENCH.", strings.TrimPrefix(target, "a "), ".", form)
	d.timed("", "", func() (string, error) { return "", d.fill(queue, form, count) })
	p := &lab.Process{
		Name: "metctl deliver", Path: d.Programs("metctl"), Log: d.path(queue + ".log"),
		Args: append([]string{"deliver", "--broker", d.National.AMQP, "--queue", queue}, args...),
	}
	defer p.Kill()
	d.timed(fmt.Sprintf("deliver to %s, %s", target, form), "", func() (string, error) {
		err := p.Start()
		for began := time.Now(); err == nil && delivered() < count; time.Sleep(time.Since(began) / 20) {
			if !p.Running() || time.Since(began) > 3*patience {
				err = fmt.Errorf("%d of %d reports were delivered", delivered(), count)
			}
		}
		return p.Tail(), err
	})
}

func (d *desk) quarantine() {
	count, broker := d.stations/10, d.National.Flags()
	wrongDigest := func(i int) *envelope.Report {
		r := network(d.seed, count).Surface(i)
		r.Body[0]++
		return r
	}
	d.timed("", "", func() (string, error) {
		err := sim.Load{Source: wrongDigest, Count: count}.Send(d.ctx, d.National.AMQP)
		return "", errors.Join(err, filled(d.National.Access, "Q.OBS.QUARANTINE", count))
	})
	d.get("quarantine", "wrong digest")
	d.metctl("quarantine list", "wrong digest", "quarantine list", broker)
	d.metctl("quarantine export", "exported", "quarantine export", broker, "--dir", d.path("rejected"))
	d.metctl("quarantine retry", "given back", "quarantine retry", broker, "--all")
}

func (d *desk) administer() {
	national, province := append(d.National.Flags(), "--tier", "national"), d.Province.Flags()
	d.metctl("topology plan", "", "topology plan", national)
	d.metctl("topology apply", "", "topology apply", national)
	d.metctl("topology export", "X.OBS", "topology export", national)
	d.run("national-ingest check", "", "national-ingest", append([]string{"check"}, d.National.Flags()...)...)
	var names []string
	for i := range d.stations / 10 {
		id, _ := historyStation(i)
		names = append(names, id)
	}
	d.metctl("enrol", "enrolled", "enrol station", province,
		slices.Concat([]string{"--centre", lab.Centre, "--out", d.path("accounts")}, names)...)
	d.metctl("revoke", "revoked", "revoke", province, names...)
	d.metctl("uplink pause", "", "uplink pause", province)
	d.metctl("uplink resume", "", "uplink resume", province)
}

func (d *desk) observe() {
	folder, stations := d.path("observed"), network(d.seed, d.stations)
	d.err = os.Mkdir(folder, 0o700)
	for i := 0; i < d.stations && d.err == nil; i++ {
		station, at := stations.Turn(i)
		_, d.err = station.Write(folder, at)
	}
	agent := func(verb, want string, args ...string) {
		own := []string{
			verb,
			"--broker",
			d.Province.AMQP,
			"--sender",
			"GATEWAY",
			"--centre",
			lab.Centre,
			"--state",
			d.path("agent"),
		}
		d.run("station-client "+verb, want, "station-client", append(own, args...)...)
	}
	confirmed := fmt.Sprint(d.stations, " confirmed")
	agent("inspect", sim.NationalHourly, folder)
	agent("send", confirmed, folder)
	agent("resend", confirmed, "--code", "A")
	agent("check", "", "--watch", folder)
}
