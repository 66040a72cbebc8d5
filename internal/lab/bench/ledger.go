package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

func ledger(ctx context.Context, b *Bench) error {
	b.Note("a server with an empty ledger reads a full journal; each query is the slowest of three calls, " +
		"the first one cold; bodies are 100 random bytes")
	dir, err := b.Dir()
	if err != nil {
		return err
	}
	count := b.Size(20000000)
	for _, h := range []history{
		{"A.0001.0044.R001", time.Hour, 70000, count}, {"A.0001.0043.R001", time.Minute, 70000, count},
	} {
		list := filepath.Join(dir, h.code+".csv")
		setup := Setup{Options: lab.Options{Settings: fmt.Sprintf("retention = \"14d\"\nstations = %q", list)}}
		err := errors.Join(os.WriteFile(list, h.list(), 0o600), b.Measure(Case{
			Name: fmt.Sprintf("%d reports, %s",
				count, map[time.Duration]string{time.Hour: "hourly", time.Minute: "each minute"}[h.step]),
			Long:     true,
			Metrelay: b.Trial(ctx, setup, h.index),
			Targets: []Target{
				{Figure: "reports/s", AtLeast: 100000},
				{Figure: "slowest query ms", AtMost: 200},
				{Figure: "peak MB", AtMost: 500},
			},
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

func (h history) index(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
	sample, err := h.write(ctx, r.National.AMQP, seed)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	s, err := startIndexed(ctx, r.National)
	if err != nil {
		return nil, err
	}
	figures := []Figure{{"reports/s", float64(h.count) / time.Since(began).Seconds()}}
	counts, _, err := timeQuery(s, "traffic?from=14d")
	if err != nil || !strings.Contains(counts, fmt.Sprintf(`"delivered":%d,`, h.count)) {
		status, _, _ := timeQuery(s, "status")
		return nil, errors.Join(err, fmt.Errorf("the ledger does not count %d reports: %.200s\n%.800s",
			h.count, counts, status))
	}
	var slowest time.Duration
	for _, query := range [][2]string{
		{"status", "status"},
		{"hours", "counts?by=hour"},
		{"centres", "counts?by=centre"},
		{"grid", "grid"},
		{"map", "map?from=2h"},
		{"missing", "missing"},
		{"station", "station?station=" + sample.Station},
		{"latency", "traffic"},
		{"rates", "rates?from=14d"},
		{"trace by UUID", "trace?id=" + sample.UUID},
		{"trace by time", "trace?id=" + url.QueryEscape(sample.Station+" "+sample.OTime)},
	} {
		var worst time.Duration
		for range 3 {
			answer, took, err := timeQuery(s, query[1])
			worst = max(worst, took)
			if err != nil || strings.HasPrefix(query[0], "trace") && !strings.Contains(answer, sample.SHA256) {
				return nil, errors.Join(err, fmt.Errorf("%s answered %.200s", query[1], answer))
			}
		}
		figures, slowest = append(figures, Milliseconds(query[0], worst)), max(slowest, worst)
	}
	usage, err := lab.UsageOf(s.PID())
	return append(figures, Milliseconds("slowest query", slowest), megabytes("peak", usage.PeakMemory),
		megabytes("ledger on disk", diskUse(s.State))), err
}

// startIndexed starts a server, and returns when its ledger has read the whole journal.
func startIndexed(ctx context.Context, tier *lab.Tier) (*lab.Server, error) {
	s, err := tier.StartServer()
	for rebuilding := 1.0; err == nil && rebuilding != 0; broker.Sleep(ctx, 500*time.Millisecond) {
		rebuilding, err = s.Metric("metrelay_ledger_rebuilding")
	}
	return s, err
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
