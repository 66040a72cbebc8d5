package agent

import (
	"context"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// longestProblem keeps a heartbeat well within its size limit.
const longestProblem = 1000

// beat sends heartbeats while the connection lasts.
func (a *agent) beat(ctx context.Context, conn *broker.Conn) error {
	for a.resident {
		status, err := a.status()
		if err != nil {
			return err
		}
		h := envelope.Heartbeat{
			Sender:    a.Sender,
			Centre:    a.Centre,
			Install:   a.spool.Install,
			Version:   command.Version(),
			Catalog:   a.catalog.Digest(),
			Clock:     time.Now().UTC(),
			Waiting:   status.Waiting,
			Oldest:    status.Oldest,
			Held:      status.Held,
			FreeBytes: spool.FreeBytes(a.State),
			Problem:   a.ownProblems(),
		}
		h.PeriodSeconds = time.Duration(a.Heartbeat).Seconds()
		if len(status.HeldFiles) > 0 {
			h.HeldSince = status.HeldFiles[0].Since
		}
		if len(status.Large) > 0 {
			h.Large = &status.Large[0]
		}
		publishing, err := h.Publishing()
		if err == nil {
			// A centre with no use for heartbeats may refuse them, so they have a channel of their own. They ask for
			// no confirm, which would time out behind a large report on a slow link.
			_ = conn.Do(func(ch *amqp.Channel) error {
				return ch.Publish(a.Exchange, h.Key(), false, false, publishing)
			})
		}
		if !broker.Sleep(ctx, time.Duration(a.Heartbeat)) {
			break
		}
	}
	return nil
}

// ownProblems leaves out the link, which works if a heartbeat arrives.
func (a *agent) ownProblems() string {
	var texts []string
	for _, alarm := range a.alarms.List() {
		if alarm.Kind != linkAlarm {
			texts = append(texts, alarm.Text)
		}
	}
	all := strings.Join(texts, "; ")
	return all[:min(len(all), longestProblem)]
}
