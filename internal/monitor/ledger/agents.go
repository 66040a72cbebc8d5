package ledger

import (
	"encoding/json"
	"time"

	"github.com/metrelay/metrelay/envelope"
)

const (
	// ClockTolerance is the error up to which a clock counts as right. A heartbeat's own way is part of it.
	ClockTolerance = 2 * time.Second
	// memory is how long one heartbeat bears on the next, and on its sender's reports.
	memory    = 10 * time.Minute
	maxAgents = 200_000
)

// An Agent is what a sender's heartbeats tell.
type Agent struct {
	// Heartbeat is the latest, and Heard is when it came.
	envelope.Heartbeat
	Heard time.Time `json:"heard"`
	// Idle is when it last had nothing to send.
	Idle time.Time `json:"idle,omitzero"`
	// Gap is the time between its last two heartbeats, and Period the last gap that was like the one before.
	Gap    time.Duration `json:"gap_ns"`
	Period time.Duration `json:"period_ns"`
	// ClockError is how far its clock is ahead of the server's.
	ClockError time.Duration `json:"clock_error_ns"`
	// Twin is when two machines were last heard in turn, and Other is the machine before the latest.
	Twin  time.Time `json:"twin,omitzero"`
	Other string    `json:"other,omitempty"`
}

// hear returns the agent after its next heartbeat.
func (a Agent) hear(h *envelope.Heartbeat, at time.Time) Agent {
	// A heartbeat that waited in a queue looks like a slow clock. A slow clock looks the same twice running,
	// but so do heartbeats that share a slow line with a backlog.
	seen, before := h.Clock.Sub(at), a.Clock.Sub(a.Heard)
	delayed := h.Waiting > 0 && h.Clock.Sub(h.Oldest) > ClockTolerance
	if seen > a.ClockError || !delayed && (a.Heard.IsZero() || (seen-before).Abs() < ClockTolerance) {
		a.ClockError = seen
	}
	gap := h.Clock.Sub(a.Clock)
	if (gap - a.Gap).Abs() < gap/4 {
		a.Period = gap
	}
	a.Gap = gap
	if h.Install != a.Install {
		if h.Install == a.Other && at.Sub(a.Heard) < memory { // A new PC is heard after the old, never before it again.
			a.Twin = at
		}
		a.Other = a.Install
	}
	if h.Waiting == 0 && h.Held == 0 && h.Problem == "" {
		a.Idle = at
	}
	a.Heartbeat, a.Heard = *h, at
	return a
}

// clockWrong reports whether the times that the agent stamped around at are off.
func (a *Agent) clockWrong(at time.Time) bool {
	return a != nil && a.ClockError.Abs() > ClockTolerance && at.Sub(a.Heard).Abs() < memory
}

// agents are replaced and never changed, so that a caller may keep one.
type agents map[string]*Agent

func (as agents) hear(h *envelope.Heartbeat, at time.Time) *Agent {
	var a Agent
	if known := as[h.Sender]; known != nil {
		a = *known
	} else if len(as) >= maxAgents {
		return nil
	}
	a = a.hear(h, at)
	as[h.Sender] = &a
	return &a
}

// merge takes in what a rebuild learnt from an older part of the journal.
func (as agents) merge(older *Agent) {
	a := *older
	if known := as[a.Sender]; known != nil && known.Heard.After(a.Heard) {
		a = *known
		a.Idle, a.Twin = later(a.Idle, older.Idle), later(a.Twin, older.Twin)
	}
	as[a.Sender] = &a
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func agentKey(sender string) []byte { return append([]byte{keyAgent}, sender...) }

func (x *index) loadAgents() error {
	return x.scan([]byte{keyAgent}, []byte{keyAgent + 1}, func(_, value []byte) error {
		var a Agent
		err := json.Unmarshal(value, &a)
		x.agents[a.Sender] = &a
		return err
	})
}

// Agent returns a sender's agent, or nil if none was heard. It must not be changed.
func (l *Ledger) Agent(sender string) (a *Agent) {
	l.locked(func(x *index) { a = x.agents[sender] })
	return a
}

// Agents returns all agents, in no order. They must not be changed.
func (l *Ledger) Agents() (all []*Agent) {
	l.locked(func(x *index) {
		all = make([]*Agent, 0, len(x.agents))
		for _, a := range x.agents {
			all = append(all, a)
		}
	})
	return all
}
