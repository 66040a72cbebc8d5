// Package server is provincial-relay and national-ingest: it joins their parts
// for each topic, and gives both their verbs. They differ only in that a
// province has an uplink.
package server

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/monitor/web"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

// heartbeat lets the broker give a frozen server's lease to a standby in six to nine seconds.
const heartbeat = 3 * time.Second

// A server is what its topics share.
type server struct {
	config.Settings
	endpoint broker.Endpoint
	api      *management.Client
	catalog  *catalog.Catalog
	alarms   *alarm.Set
	log      zerolog.Logger
	topics   []*topic
	stations *stationlist.Source
	web      *web.Server
	budget   *overflow.Budget
}

// Run serves until ctx ends. It waits out any failure of a broker, and returns
// an error only for what an operator must mend.
func Run(ctx context.Context, settings config.Settings, log zerolog.Logger) error {
	s, err := newServer(settings, log)
	if err != nil {
		return err
	}
	for _, t := range s.Served() {
		opened, err := s.openTopic(t)
		if err != nil {
			return err
		}
		defer opened.close()
		s.topics = append(s.topics, opened)
	}
	if err := s.listen(); err != nil {
		return err
	}
	s.serveSubscribers()
	group, ctx := errgroup.WithContext(ctx)
	s.startMonitoring(ctx, group)
	group.Go(func() error { return broker.Retry(ctx, zerolog.Nop(), s.watchConnection) })
	for _, t := range s.topics {
		t.start(ctx, group)
	}
	return group.Wait()
}

// watchConnection gives an outage its reason while the broker is out of reach.
func (s *server) watchConnection(ctx context.Context) error {
	conn, err := s.endpoint.Dial(ctx)
	if err != nil {
		for _, t := range s.topics {
			t.outages.Checked(err)
		}
		return err
	}
	defer conn.Close()
	return conn.Wait(ctx)
}

func newServer(settings config.Settings, log zerolog.Logger) (s *server, err error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	s = &server{Settings: settings, alarms: alarm.NewSet(log), log: log}
	s.budget = overflow.NewBudget(int64(s.OverflowSize))
	host, _ := os.Hostname() // It only labels the connections.
	if s.endpoint, err = s.Endpoint(config.Program(s.Tier) + "@" + host); err != nil {
		return nil, err
	}
	s.endpoint.Heartbeat = heartbeat
	if s.api, err = s.Client(); err != nil {
		return nil, err
	}
	if s.catalog, err = catalog.Load(s.Catalog); err != nil {
		return nil, err
	}
	if s.stations, err = stationlist.Open(s.Stations, s.Encoding, s.catalog, log); err != nil {
		return nil, err
	}
	if s.State == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("give --state DIR: %w", err)
		}
		s.State = filepath.Join(cache, "metrelay", config.Program(s.Tier))
	}
	return s, nil
}
