package station

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/broker"
	"github.com/metrelay/metrelay/internal/command"
	"github.com/metrelay/metrelay/internal/spool"
	"github.com/metrelay/metrelay/internal/watch"
)

// Status is an agent's state.
type Status struct {
	Running   bool   `json:"running"`
	Connected bool   `json:"connected"`
	Route     string `json:"route,omitempty"`
	spool.Stats
	watch.Status
	Problems []string `json:"problems"`
	// Stuck says why reports do not leave, if they do not.
	Stuck string `json:"-"`
}

func (a *agent) status() (Status, error) {
	stats, err := a.spool.Stats()
	conn := a.conn.Load()
	if conn != nil && err == nil && stats.Waiting == 0 {
		a.alarms.Clear(linkAlarm, "")
	}
	status := Status{Running: a.resident, Connected: conn != nil, Route: a.route(), Stats: stats, Status: a.watcher.Status()}
	for _, alarm := range a.alarms.List() {
		status.Problems = append(status.Problems, alarm.Text)
		if alarm.Kind == dialAlarm || alarm.Kind == linkAlarm || alarm.Kind == refusedAlarm {
			status.Stuck = alarm.Text
		}
	}
	if conn != nil && conn.Blocked() {
		status.Stuck = "the broker is short of memory or disk and takes nothing for now; tell the provincial centre"
		status.Problems = append(status.Problems, status.Stuck)
	}
	return status, err
}

// ReadStatus asks the agent, or reads the spool if none is running.
func ReadStatus(s Settings) (status Status, err error) {
	if _, err := os.Stat(s.State); errors.Is(err, fs.ErrNotExist) {
		return status, nil
	}
	for range patience / pollEvery {
		if remote, err := dialDesk(s.State); err == nil {
			err = remote.Call("Desk.Status", 0, &status)
			if _ = remote.Close(); !isHangUp(err) {
				return status, err
			}
		}
		var sp *spool.Spool
		if sp, err = spool.Open(s.State, int64(s.SpoolLimit)); err == nil {
			if status.Stats, err = sp.Stats(); sp.Repaired != "" {
				status.Problems = []string{sp.Repaired}
			}
			return status, errors.Join(err, sp.Close())
		} else if !errors.Is(err, spool.ErrBusy) {
			break
		}
		time.Sleep(pollEvery)
	}
	return status, err
}

// beat sends heartbeats. A centre that has no use for them may refuse them, which must not disturb the reports.
func (a *agent) beat(ctx context.Context, conn *broker.Conn) error {
	for {
		status, err := a.status()
		if err != nil {
			return err
		}
		if a.resident {
			h := a.heartbeat()
			h.Install, h.Catalog, h.Waiting, h.Oldest, h.Held = a.spool.Install, a.catalog.Digest(), status.Waiting, status.Oldest, status.Held
			h.Problem = a.ownProblems()
			if err := sendHeartbeat(conn, a.Exchange, h); err != nil {
				a.log.Debug().Err(err).Msg("heartbeat")
			}
		}
		if !broker.Sleep(ctx, time.Duration(a.Heartbeat)) {
			return nil
		}
	}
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
	return all[:min(len(all), 1000)]
}

func (s *Settings) heartbeat() envelope.Heartbeat {
	return envelope.Heartbeat{Sender: s.Sender, Centre: s.Centre, Version: command.Version(), Clock: time.Now().UTC(), FreeBytes: freeBytes(s.State)}
}

func sendHeartbeat(conn *broker.Conn, exchange string, h envelope.Heartbeat) error {
	publishing, err := h.Publishing()
	if err != nil {
		return err
	}
	publisher, err := conn.Publisher(1)
	if err != nil {
		return err
	}
	defer publisher.Close()
	return publisher.Send(broker.Message{Exchange: exchange, Key: h.Key(), Publishing: publishing})
}
