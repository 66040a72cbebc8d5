package monitor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
)

const (
	// An agent is silent after three of its heartbeats' periods, and no sooner than leastSilence.
	usualPeriod  = time.Minute
	leastSilence = 5 * time.Second
	// twinFor is how long two machines count as sharing an account after they were last heard in turn.
	twinFor = 5 * time.Minute
	// heldFor is how long a file may stay unchanged and not whole.
	heldFor = 10 * time.Minute
)

// An Agent is a station-client as its heartbeats show it.
type Agent struct {
	envelope.Heartbeat
	Name  string    `json:"name,omitempty"`
	Heard time.Time `json:"heard"`
	// ClockError is how many seconds its clock is ahead of the server's.
	ClockError float64     `json:"clock_error"`
	Trouble    api.Trouble `json:"trouble,omitempty"`
}

// A moment is the time at which agents are judged, and the centre's latest outage then.
type moment struct {
	time.Time
	outage Outage
}

func (t *Topic) now() moment {
	outage := t.Outage()
	if outage.ownStop && !t.Active() { // Another server has been passing reports.
		outage = Outage{}
	}
	return moment{time.Now(), outage}
}

func allowedSilence(a *ledger.Agent) time.Duration {
	stated := time.Duration(a.PeriodSeconds * float64(time.Second))
	return max(3*cmp.Or(stated, a.Period, usualPeriod), leastSilence)
}

func unheard(a *ledger.Agent, at time.Time) bool { return at.Sub(a.Heard) > allowedSilence(a) }

// silent does not count the centre's outage against an agent, nor the time that it needs to be heard afterwards.
func (now moment) silent(a *ledger.Agent) bool {
	if now.outage.within(allowedSilence(a), now.Time) {
		return unheard(a, now.outage.Since)
	}
	return unheard(a, now.Time)
}

func (now moment) trouble(a *ledger.Agent) api.Trouble {
	switch {
	case now.silent(a):
		return api.TroubleSilent
	case now.outage.Reason != "" || unheard(a, now.Time):
		return api.TroubleUnknown
	case now.Sub(a.Twin) < twinFor:
		return api.TroubleTwin
	case a.Problem != "":
		return api.TroubleProblem
	case !a.HeldSince.IsZero() && a.Clock.Sub(a.HeldSince) > heldFor:
		return api.TroubleHeld
	case a.ClockError.Abs() > ledger.ClockTolerance:
		return api.TroubleClock
	case a.Waiting > 0 && a.Clock.Sub(a.Oldest) > time.Minute:
		return api.TroubleBacklog
	}
	return ""
}

func (t *Topic) describe(a *ledger.Agent, now moment) *Agent {
	if a == nil {
		return nil
	}
	return &Agent{
		Heartbeat: a.Heartbeat, Name: t.Stations.Lookup(a.Sender, "name"), Heard: a.Heard,
		ClockError: a.ClockError.Round(100 * time.Millisecond).Seconds(), Trouble: now.trouble(a),
	}
}

func countFleet(agents []*ledger.Agent, now moment) api.Fleet {
	fleet := api.Fleet{Count: len(agents), Troubles: map[api.Trouble]int{}, Versions: map[string]int{}}
	for _, a := range agents {
		if fleet.Versions[a.Version]++; now.trouble(a) != "" {
			fleet.Troubles[now.trouble(a)]++
		}
	}
	return fleet
}

// Agents is a page of agents, those in trouble first.
type Agents struct {
	api.Fleet
	Agents []*Agent `json:"agents"`
	// Catalog is the digest of the server's catalog.
	Catalog string `json:"catalog"`
}

// Agents returns the agents that the query selects.
func (t *Topic) Agents(q Query) Agents {
	now := t.now()
	var troubled, well []*ledger.Agent
	for _, a := range t.Ledger.Agents() {
		switch {
		case !q.selects(a.Sender, t.Stations.Lookup(a.Sender, "name"), a.Centre):
		case now.trouble(a) != "":
			troubled = append(troubled, a)
		default:
			well = append(well, a)
		}
	}
	worstFirst := api.Troubles()
	slices.SortFunc(troubled, func(a, b *ledger.Agent) int {
		return cmp.Or(slices.Index(worstFirst, now.trouble(a))-slices.Index(worstFirst, now.trouble(b)),
			strings.Compare(a.Sender, b.Sender))
	})
	slices.SortFunc(well, func(a, b *ledger.Agent) int { return strings.Compare(a.Sender, b.Sender) })
	all := slices.Concat(troubled, well)
	result := Agents{Fleet: countFleet(all, now), Agents: []*Agent{}, Catalog: t.Ledger.Catalog.Digest()}
	for _, a := range page(all, q) {
		result.Agents = append(result.Agents, t.describe(a, now))
	}
	return result
}
