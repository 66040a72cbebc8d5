package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// stationFootprint measures what the agent costs its PC.
func stationFootprint(ctx context.Context, b *Bench, setup Setup) error {
	idle := func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		a, err := newStation(r, r.Province.AMQP)
		if err = errors.Join(err, a.start(ctx)); err != nil {
			return nil, err
		}
		_, err = writeFiles(ctx, r, a, carrier{closed: untold}, past(seed, 100).Surface, 100, time.Millisecond)
		if err != nil {
			return nil, err
		}
		before, span := cpuOf(a.PID()), time.Duration(b.Size(60))*time.Second
		time.Sleep(span)
		used, err := lab.UsageOf(a.PID())
		return []Figure{
			{"resident MB", float64(used.Memory) / 1e6},
			{"% of a core", 100 * float64(used.CPU-before) / float64(span)},
		}, err
	}
	laden := func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		line := lab.NewLink(lab.Shape{Rate: 2e6, RTT: 40 * time.Millisecond})
		defer line.Close()
		a, err := newStation(r, line.Via(r.Province.AMQP))
		a.Env = []string{"GODEBUG=gctrace=1"}
		err = errors.Join(err, oldFiles(a.folder, b.Size(500_000)), fillSpool(a.state, seed, b.Size(1_000_000)),
			a.start(ctx))
		if err != nil {
			return nil, err
		}
		return newAmongOld(ctx, r, a, seed, b.Size(150))
	}
	b.Note("the old files lie in one folder; new ones come from the agent's first moment, " +
		"while it scans them and drains over 2 Mbit/s")
	return errors.Join(
		b.Measure(Case{
			Name: "idle", Long: true, Metrelay: b.Trial(ctx, setup, idle),
			Targets: []Target{{Figure: "resident MB", AtMost: 30}, {Figure: "% of a core", AtMost: 0.5}},
		}),
		b.Measure(Case{
			Name: "500,000 old files and 1,000,000 waiting", Long: true, Metrelay: b.Trial(ctx, setup, laden),
			Targets: []Target{{Figure: "new file max ms", AtMost: 1000}, {Figure: "peak heap MB", AtMost: 60}},
		}))
}

func newAmongOld(ctx context.Context, r *Rig, a *station, seed uint64, count int) ([]Figure, error) {
	go sim.Consume(ctx, r.Province.AMQP, processorQueue, func(d *amqp.Delivery) {
		if name, _ := d.Headers["FileName"].(string); strings.HasPrefix(name, "Z_") {
			r.Checker.TickDelivery(processorQueue, d)
		}
	})
	for i := range count {
		report := network(seed, count).Surface(i)
		r.Checker.Expect(report.FileName, report.Body, "new file", time.Now())
		if err := os.WriteFile(filepath.Join(a.folder, report.FileName), report.Body, 0o600); err != nil {
			return nil, err
		}
		time.Sleep(100 * time.Millisecond)
	}
	if err := errors.Join(r.Await(ctx), a.Await(func() error {
		if a.status().Left == 0 {
			return errors.New("the first scan has not finished")
		}
		return nil
	})); err != nil {
		return nil, err
	}
	var heap float64
	for _, m := range regexp.MustCompile(`\d+->(\d+)->\d+ MB`).FindAllStringSubmatch(a.Output(), -1) {
		mib, _ := strconv.ParseFloat(m[1], 64) // the pattern has checked it
		heap = max(heap, mib*(1<<20)/1e6)
	}
	return append(Percentiles("new file", r.Checker.Latencies("new file")), Figure{"peak heap MB", heap}), nil
}

// oldFiles makes hard links to a few files of last year, which spares the disk.
func oldFiles(folder string, count int) (err error) {
	var original string
	for i := 0; i < count && err == nil; i++ {
		path := filepath.Join(folder, fmt.Sprintf("Z_SURF_I_58847_%014d_O_AWS-MM_FTM.BIN", i))
		if i%50_000 != 0 {
			err = os.Link(original, path)
			continue
		}
		original = path
		err = errors.Join(os.WriteFile(path, []byte("old"), 0o600),
			os.Chtimes(path, time.Time{}, time.Now().AddDate(-1, 0, 0)))
	}
	return err
}

func fillSpool(state string, seed uint64, count int) error {
	s, err := spool.Open(state, 1<<40)
	if err != nil {
		return err
	}
	report := past(seed+1, 1).Surface(0)
	report.FileName = "waiting"
	for ; count > 0 && err == nil; count -= 10_000 {
		_, err = s.Add(slices.Repeat([]spool.Entry{{Report: report, Rank: 1}}, min(count, 10_000)))
	}
	return errors.Join(err, s.Close())
}
