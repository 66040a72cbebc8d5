package server

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/monitor"
	"github.com/metrelay/metrelay/internal/monitor/web"
	"github.com/metrelay/metrelay/topology"
)

// webhookPeriod gathers the alarms of one failure into one message.
// It keeps three servers within the 20 messages a minute that WeCom and DingTalk take.
const webhookPeriod = 10 * time.Second

// listen takes the page's address, once the topics are open.
func (s *server) listen() (err error) {
	o := web.Options{
		HTTP:   s.HTTP,
		Tier:   s.Tier,
		Centre: s.Centre,
		Alarms: s.alarms,
		Log:    s.log.With().Str("part", "web").Logger(),
	}
	for i, t := range s.topics {
		m := &monitor.Topic{
			Names: t.names, Main: i == 0, Ledger: t.ledger, Stations: s.stations, Records: t.records,
			Active: t.active.Load, Outage: t.outages.Latest, Alarms: s.alarms, Log: t.part("monitor"),
			Replayer: t.replayer, Files: t.files,
		}
		if s.Tier == topology.Province {
			m.Centre = s.Centre
		}
		o.Topics = append(o.Topics, m)
	}
	s.web, err = web.Listen(o)
	return err
}

func (s *server) startMonitoring(ctx context.Context, group *errgroup.Group) {
	group.Go(func() error { return s.web.Run(ctx) })
	group.Go(func() error { return s.stations.Watch(ctx, s.alarms) })
	for _, m := range s.web.Topics {
		group.Go(func() error { return m.Run(ctx) })
	}
	meter := &overflow.Meter{Budget: s.budget, API: s.api, Alarms: s.alarms, Active: func() bool {
		return slices.ContainsFunc(s.topics, func(t *topic) bool { return t.active.Load() })
	}}
	for _, t := range s.topics {
		meter.Topics = append(meter.Topics, t.names)
	}
	go meter.Run(ctx) // Not waited for: a call to the management API cannot be cut short.
	if !s.Webhook.IsZero() {
		hook := monitor.Webhook{
			URL: s.Webhook, Secret: s.WebhookSecret, Server: config.Program(s.Tier) + " " + s.Centre,
			Period: webhookPeriod, Alarms: s.alarms,
		}
		group.Go(func() error { return hook.Run(ctx) })
	}
}
