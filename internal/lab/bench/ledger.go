package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/broker"
	"github.com/metrelay/metrelay/internal/journal"
	"github.com/metrelay/metrelay/internal/lab"
)

const (
	ledgerStations = 70000
	entryReports   = 1000
)

// A history is what a national journal holds: every station's reports at each step up to now, but for one in a hundred.
type history struct {
	code  string
	step  time.Duration
	count int
}

func ledger(ctx context.Context, b *Bench) error {
	b.Note("a server with an empty ledger reads a full journal; each query is the slowest of three calls, the first one cold; bodies are 100 random bytes")
	dir, err := b.Dir()
	if err != nil {
		return err
	}
	count := b.Size(20000000)
	for _, h := range []history{{"A.0001.0044.R001", time.Hour, count}, {"A.0001.0043.R001", time.Minute, count}} {
		list := filepath.Join(dir, h.code+".csv")
		setup := Setup{Options: lab.Options{Settings: fmt.Sprintf("retention = \"14d\"\nstations = %q", list)}}
		err := errors.Join(os.WriteFile(list, h.list(), 0o600), b.Measure(Case{
			Name: fmt.Sprintf("%d reports, %s", count, map[time.Duration]string{time.Hour: "hourly", time.Minute: "each minute"}[h.step]), Long: true,
			Metrelay: b.Trial(ctx, setup, h.index),
			Targets:  []Target{{Figure: "reports/s", AtLeast: 100000}, {Figure: "slowest query ms", AtMost: 200}, {Figure: "peak MB", AtMost: 500}},
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

func historyStation(i int) (id, centre string) {
	return fmt.Sprintf("%c%04d", 'A'+i/10000, i%10000), fmt.Sprintf("BE%c%c", 'A'+i%31/26, 'A'+i%31%26)
}

func (h history) list() []byte {
	text, random := []byte("station,name,centre,lat,lon,data\n"), rand.New(rand.NewPCG(1, 1))
	for i := range ledgerStations {
		id, centre := historyStation(i)
		text = fmt.Appendf(text, "%s,站点%d,%s,%.3f,%.3f,%s\n", id, i, centre, 20+28*random.Float64(), 80+50*random.Float64(), h.code)
	}
	return text
}

// write returns a report from the middle of the history.
func (h history) write(ctx context.Context, j journal.Journal, seed uint64) (sample *envelope.Report, err error) {
	source := rand.NewChaCha8([32]byte{byte(seed)})
	random := rand.New(source)
	const delay = 20 * time.Second
	observed := time.Now().Add(-delay).Truncate(h.step).Add(-time.Duration(h.count/(ledgerStations*99/100)) * h.step)
	for left := h.count; left > 0; observed = observed.Add(h.step) {
		var entries []*journal.Entry
		for stations := range slices.Chunk(random.Perm(ledgerStations)[:min(left, ledgerStations*99/100)], entryReports) {
			reports, otime, arrived := make([]*envelope.Report, len(stations)), envelope.FormatOTime(observed), observed.Add(delay)
			stamp := envelope.FormatStamp(arrived)
			for i, station := range stations {
				id, centre := historyStation(station)
				reports[i] = &envelope.Report{Key: envelope.RoutingKey(id, "NATIONAL", "SURF", h.code), Body: make([]byte, 100), Header: envelope.Header{
					Code: h.code, Station: id, Centre: centre, OTime: otime, FileName: "Z_SURF_I_" + id + "_" + otime + "_O_AWS_FTM.BIN", RelayTime: stamp, IngestTime: stamp,
				}}
				_, _ = source.Read(reports[i].Body) // It never fails.
				if err := reports[i].Seal(arrived.Add(-time.Duration(random.IntN(1500)) * time.Millisecond)); err != nil {
					return nil, err
				}
			}
			e := journal.NewEntry(journal.Delivered, reports...)
			if e.Time, entries, left = arrived, append(entries, e), left-len(reports); sample == nil && left <= h.count/2 {
				sample = reports[0]
			}
		}
		if err := j.Write(ctx, entries...); err != nil {
			return nil, err
		}
	}
	return sample, nil
}

func (h history) index(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
	var endpoint broker.Endpoint
	if err := endpoint.URLs.UnmarshalText([]byte(r.National.AMQP)); err != nil {
		return nil, err
	}
	sample, err := h.write(ctx, journal.Journal{Endpoint: endpoint, Stream: "S.OBS.JOURNAL"}, seed)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	s, err := r.National.StartServer()
	if err != nil {
		return nil, err
	}
	for rebuilding := 1.0; rebuilding != 0; broker.Sleep(ctx, 500*time.Millisecond) {
		if rebuilding, err = s.Metric("metrelay_ledger_rebuilding"); err != nil {
			return nil, err
		}
	}
	figures := []Figure{{"reports/s", float64(h.count) / time.Since(began).Seconds()}}
	if counts, _, err := timeQuery(s, "traffic?from=14d"); err != nil || !strings.Contains(counts, fmt.Sprintf(`"delivered":%d,`, h.count)) {
		status, _, _ := timeQuery(s, "status")
		return nil, errors.Join(err, fmt.Errorf("the ledger does not count %d reports: %.200s\n%.800s", h.count, counts, status))
	}
	var slowest time.Duration
	for _, query := range [][2]string{
		{"status", "status"}, {"hours", "counts?by=hour"}, {"centres", "counts?by=centre"}, {"grid", "grid"}, {"map", "map?from=2h"},
		{"missing", "missing"}, {"station", "station?station=" + sample.Station}, {"latency", "traffic"}, {"rates", "rates?from=14d"},
		{"trace by UUID", "trace?id=" + sample.UUID}, {"trace by time", "trace?id=" + url.QueryEscape(sample.Station+" "+sample.OTime)},
	} {
		var worst time.Duration
		for range 3 {
			answer, took, err := timeQuery(s, query[1])
			if worst = max(worst, took); err != nil || strings.HasPrefix(query[0], "trace") && !strings.Contains(answer, sample.SHA256) {
				return nil, errors.Join(err, fmt.Errorf("%s answered %.200s", query[1], answer))
			}
		}
		figures, slowest = append(figures, Milliseconds(query[0], worst)), max(slowest, worst)
	}
	usage, err := lab.UsageOf(s.PID())
	return append(figures, Milliseconds("slowest query", slowest), megabytes("peak", usage.PeakMemory), megabytes("ledger on disk", folderSize(s.State))), err
}

func timeQuery(s *lab.Server, query string) (answer string, took time.Duration, err error) {
	began := time.Now()
	response, err := http.Get(s.HTTP + "/api/v1/" + query)
	if err != nil {
		return "", 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return string(body), time.Since(began), err
}

// folderSize passes over files that go while it looks.
func folderSize(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}
