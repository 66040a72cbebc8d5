package agent

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/agent/watch"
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
	// LargeStuck says why large files do not, if other reports do.
	LargeStuck string `json:"-"`
}

func (a *agent) status() (Status, error) {
	stats, err := a.spool.Stats()
	conn := a.conn.Load()
	if conn != nil && err == nil && stats.Waiting == 0 {
		a.alarms.Clear(linkAlarm, "")
	}
	status := Status{
		Running:   a.resident,
		Connected: conn != nil,
		Route:     a.route(),
		Stats:     stats,
		Status:    a.watcher.Status(),
	}
	for _, alarm := range a.alarms.List() {
		status.Problems = append(status.Problems, alarm.Text)
		if alarm.Kind == dialAlarm || alarm.Kind == linkAlarm || alarm.Kind == refusedAlarm {
			status.Stuck = alarm.Text
		}
		if alarm.Kind == largeAlarm {
			status.LargeStuck = alarm.Text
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
