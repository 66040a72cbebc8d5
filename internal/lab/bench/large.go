package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/program/disk"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	megabytesFigure = "MB/s"
	largeQueue      = subscriberPrefix + "LARGE"
	largeName       = "Z_NAFP_C_BABJ_20270101000000_P_MODEL.bin"
)

// A largeFile is what a case sends.
type largeFile struct {
	bytes func(seed uint64) io.Reader
	size  int64
	// comesDown has another province's station send to the national broker, and the province subscribe.
	comesDown bool
}

func (b *Bench) largeFile(bytes func(uint64) io.Reader, mebibytes int) largeFile {
	return largeFile{bytes: bytes, size: max(int64(b.Size(mebibytes<<20)), envelope.MaxBody+1)}
}

func largeRow(ctx context.Context, b *Bench) error {
	b.Note("the clock runs from the file's rename into a watched folder until it stands in the folder of a national " +
		"deliver; curl's is that of one upload, which is neither synced nor checked")
	line := func(rate int) *lab.PacketShape {
		return &lab.PacketShape{Shape: lab.Shape{Rate: rate, RTT: 40 * time.Millisecond}}
	}
	live := []Target{{Figure: "live p99 ms", AtMost: 500}, {Figure: "urgent p99 ms", AtMost: 500}}
	for _, c := range []struct {
		name  string
		line  *lab.PacketShape
		file  largeFile
		ratio float64
	}{
		{"20 Mbit/s, noise", line(20e6), b.largeFile(sim.NoiseBytes, 200), 0.95},
		{"20 Mbit/s, radar", line(20e6), b.largeFile(sim.RadarBytes, 40), 2},
		{"2 Mbit/s, noise", line(2e6), b.largeFile(sim.NoiseBytes, 16), 0},
	} {
		for _, atStation := range []bool{false, true} {
			where := map[bool]string{false: "the uplink", true: "the station's link"}[atStation]
			one := Case{
				Name: fmt.Sprintf("%s at %s, %d MiB", where, c.name, c.file.size>>20), Long: true, Targets: live,
				Metrelay: b.Trial(ctx, Setup{Packets: c.line, PacketsAtStation: atStation}, c.file.carry),
			}
			if c.ratio > 0 {
				one.BaselineName, one.Baseline = "curl to vsftpd", c.file.upload(ctx, b, c.line)
				one.Targets = append(slices.Clone(live), Target{Figure: megabytesFigure, Ratio: true, AtLeast: c.ratio})
			}
			if err := b.Measure(one); err != nil {
				return err
			}
		}
	}
	down := b.largeFile(sim.NoiseBytes, 16)
	down.comesDown = true
	err := b.Measure(Case{
		Name: fmt.Sprintf("the way down at 2 Mbit/s, noise, %d MiB", down.size>>20), Long: true, Targets: live,
		Metrelay: b.Trial(ctx, Setup{Packets: line(2e6)}, down.carry),
	})
	if err != nil {
		return err
	}
	gibibyte := b.largeFile(sim.NoiseBytes, 1024)
	err = b.Measure(Case{
		Name: fmt.Sprintf("no link limit, noise, %d MiB", gibibyte.size>>20), Long: true, Targets: live,
		Metrelay:     b.Trial(ctx, Setup{}, gibibyte.carry),
		BaselineName: "curl to vsftpd", Baseline: gibibyte.upload(ctx, b, nil),
	})
	if err != nil {
		return err
	}
	return b.Measure(largeFaults(ctx, b))
}

// A transfer is a large file's way from a station's folder to a national one.
type transfer struct {
	*Rig
	station *station
	deliver *lab.Process
	// The file is made at source, and must arrive at target with its digest.
	source, target, digest string
}

// prepare starts every program, and makes the file beside the watched folder.
func (f largeFile) prepare(ctx context.Context, r *Rig, seed uint64, province string) (t *transfer, err error) {
	t = &transfer{Rig: r, source: filepath.Join(r.Dir, largeName), target: filepath.Join(r.Dir, "in", largeName)}
	if t.digest, err = sim.WriteLarge(t.source, f.bytes(seed), f.size); err != nil {
		return nil, err
	}
	if err := r.StartAll(ctx); err != nil {
		return nil, err
	}
	taker, centre := r.National, lab.Centre
	if f.comesDown {
		taker, centre, province = r.Province, "BEHZ", r.National.AMQP
		err = t.subscribeRemotely(ctx)
	} else {
		err = r.subscribe([]string{largeQueue}, "--form", "batch", "--large")
	}
	if err != nil {
		return nil, err
	}
	t.deliver = &lab.Process{
		Name: "metctl deliver", Path: r.Programs("metctl"), Log: filepath.Join(r.Dir, "deliver.log"),
		Args: []string{"deliver", "--broker", taker.AMQP, "--queue", largeQueue, "--folder", filepath.Dir(t.target)},
	}
	if t.station, err = newStation(r, province, "--centre", centre); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, t.deliver.Kill)
	return t, cmp.Or(t.deliver.Start(), t.station.start(ctx))
}

// subscribeRemotely makes the province's subscriptions, and moves the checker there.
func (t *transfer) subscribeRemotely(ctx context.Context) error {
	subscribe := func(tier *lab.Tier, args ...string) error {
		return t.Programs.Run("metctl", slices.Concat([]string{"subscribe"}, tier.Flags(), args)...)
	}
	t.Checker = sim.NewChecker(subscriberPrefix + "LIVE")
	t.Checker.Watch(ctx, t.Province.AMQP)
	return cmp.Or(subscribe(t.National, "--province", lab.Centre), subscribe(t.Province, "--remote", "LIVE"),
		subscribe(t.Province, "--remote", "--form", "batch", "--large", "LARGE"))
}

func (t *transfer) begin() error {
	return os.Rename(t.source, filepath.Join(t.station.folder, largeName))
}

func (t *transfer) arrived() bool {
	_, err := os.Stat(t.target)
	return err == nil
}

// await returns when the file has arrived, and says when that was. It checks the digest.
func (t *transfer) await(ctx context.Context) (time.Time, error) {
	for began := time.Now(); !t.arrived(); {
		if !broker.Sleep(ctx, 10*time.Millisecond) || time.Since(began) > 10*patience {
			return time.Time{}, fmt.Errorf("the file did not arrive:\n%s\n%s", t.station.Tail(), t.deliver.Tail())
		}
	}
	at := time.Now()
	digest, err := disk.DigestFile(ctx, t.target)
	if err == nil && digest != t.digest {
		err = errors.New("the file arrived changed")
	}
	return at, err
}

func (t *transfer) programs() []*lab.Process {
	return []*lab.Process{t.station.Process, t.Province.Servers[0].Process, t.National.Servers[0].Process, t.deliver}
}

// carry sends the file while the station writes ten reports and two warnings a second.
func (f largeFile) carry(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
	t, err := f.prepare(ctx, r, seed, r.StationBroker())
	if err != nil {
		return nil, err
	}
	meter, began := StartMeter(r.Processes()), time.Now()
	if err := t.begin(); err != nil {
		return nil, err
	}
	var writing errgroup.Group
	writing.Go(func() error { return t.writeReports(ctx, seed) })
	ended, err := t.await(ctx)
	shares := meter.Shares(r.Processes())
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(writing.Wait(), r.Await(ctx)); err != nil {
		return nil, err
	}
	return slices.Concat([]Figure{{megabytesFigure, float64(f.size) / 1e6 / ended.Sub(began).Seconds()}},
		Percentiles("live", r.Checker.Latencies("live")),
		Percentiles("urgent", r.Checker.Latencies("urgent")), shares), nil
}

func (t *transfer) writeReports(ctx context.Context, seed uint64) error {
	stations := network(seed, 2400)
	for i := 0; ; i++ {
		station, at := stations.Turn(i)
		name, body, lane := station.FileName(at), station.BUFR(at), envelope.LaneLive
		if i%6 == 5 {
			name, lane = fmt.Sprintf("warning-%d.txt", i), envelope.LaneUrgent
			body = fmt.Appendf(nil, "WWCI50 BABJ %s\r\r\nGALE WARNING %d=\r\r\nNNNN", at.UTC().Format("021504"), i)
		}
		t.Checker.Expect(name, body, lane, time.Now())
		if err := os.WriteFile(filepath.Join(t.station.folder, name), body, 0o600); err != nil {
			return err
		}
		if !broker.Sleep(ctx, time.Second/12) || t.arrived() && i >= 5 {
			return nil
		}
	}
}

// upload is the baseline. With no shape, it has no link.
func (f largeFile) upload(ctx context.Context, b *Bench, shape *lab.PacketShape) Trial {
	return func(seed uint64) ([]Figure, error) {
		dir, err := b.Dir()
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		source := filepath.Join(dir, "source")
		if _, err := sim.WriteLarge(source, f.bytes(seed), f.size); err != nil {
			return nil, err
		}
		server, err := lab.StartFTP(dir, dir, true)
		if err != nil {
			return nil, err
		}
		defer server.Kill()
		url := server.URL
		if shape != nil {
			link, err := lab.NewPacketLink(url, *shape, server.DataPorts...)
			if err != nil {
				return nil, err
			}
			defer link.Close()
			url = link.URL
		}
		began := time.Now()
		curl := exec.CommandContext(ctx, "curl", "-sS", "--noproxy", "*", "-T", source, url+largeName)
		if out, err := curl.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("curl: %w: %s", err, out)
		}
		return []Figure{{megabytesFigure, float64(f.size) / 1e6 / time.Since(began).Seconds()}}, nil
	}
}
