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

func silent(a *ledger.Agent, now time.Time) bool {
	return now.Sub(a.Heard) > max(3*cmp.Or(a.Period, usualPeriod), leastSilence)
}

func trouble(a *ledger.Agent, now time.Time) api.Trouble {
	switch {
	case silent(a, now):
		return api.TroubleSilent
	case now.Sub(a.Twin) < twinFor:
		return api.TroubleTwin
	case a.Problem != "":
		return api.TroubleProblem
	case a.ClockError.Abs() > ledger.ClockTolerance:
		return api.TroubleClock
	case a.Waiting > 0 && a.Clock.Sub(a.Oldest) > time.Minute:
		return api.TroubleBacklog
	}
	return ""
}

func (t *Topic) describe(a *ledger.Agent, now time.Time) *Agent {
	if a == nil {
		return nil
	}
	return &Agent{
		Heartbeat: a.Heartbeat, Name: t.Stations.Lookup(a.Sender, "name"), Heard: a.Heard,
		ClockError: a.ClockError.Round(100 * time.Millisecond).Seconds(), Trouble: trouble(a, now),
	}
}

func countFleet(agents []*ledger.Agent, now time.Time) api.Fleet {
	fleet := api.Fleet{Count: len(agents), Troubles: map[api.Trouble]int{}, Versions: map[string]int{}}
	for _, a := range agents {
		if fleet.Versions[a.Version]++; trouble(a, now) != "" {
			fleet.Troubles[trouble(a, now)]++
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
	now := time.Now()
	var troubled, well []*ledger.Agent
	for _, a := range t.Ledger.Agents() {
		switch {
		case !q.selects(a.Sender, t.Stations.Lookup(a.Sender, "name"), a.Centre):
		case trouble(a, now) != "":
			troubled = append(troubled, a)
		default:
			well = append(well, a)
		}
	}
	worstFirst := []api.Trouble{
		api.TroubleSilent,
		api.TroubleTwin,
		api.TroubleProblem,
		api.TroubleClock,
		api.TroubleBacklog,
	}
	slices.SortFunc(troubled, func(a, b *ledger.Agent) int {
		return cmp.Or(slices.Index(worstFirst, trouble(a, now))-slices.Index(worstFirst, trouble(b, now)),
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
