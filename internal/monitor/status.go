package monitor

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
)

const (
	// recentPeriod is that of a [Status] and of the alarm on missing reports.
	recentPeriod = 2 * time.Hour
	// rateWindow is the least period over which a live rate is taken.
	rateWindow = 20 * time.Second
	shownFirst = 12
)

func recent(now time.Time) Query {
	return Query{From: now.Add(-recentPeriod), To: now, Limit: shownFirst, fellDue: true}
}

// Status returns the topic's status. It needs no broker.
func (t *Topic) Status() (api.TopicStatus, error) {
	r, now, queues, agents := t.roster(), t.now(), t.lastQueues(), t.Ledger.Agents()
	s := api.TopicStatus{
		Topic: t.Names.Topic, Active: t.Active(), Uplinked: t.Names.Uplink != "", Ledger: ledgerState(t.Ledger.State()),
		Stations: len(r.members), Listed: r.list != nil, Unlisted: r.unlisted, Agents: countFleet(agents, now),
		Waiting: map[string]int{"stations": 0}, QueuesRead: queues.Time,
		QueuesKnown: now.Sub(queues.Time) < queuesKnownFor, Outage: now.outage.Reason,
	}
	for _, m := range r.members {
		if !m.measurable {
			s.NotMeasurable++
		}
	}
	for _, a := range agents {
		if !now.silent(a) {
			s.Waiting["stations"] += a.Waiting
		}
	}
	for _, role := range []string{
		api.RoleIntake, api.RoleUplink, api.RoleParked, api.RoleProcessor, api.RoleSubscriber, api.RoleQuarantine,
	} {
		s.Waiting[role] = queues.waiting(role)
	}
	all, by := recent(now.Time), "code"
	if all.Limit = math.MaxInt; t.Ledger.National {
		by = "centre"
	}
	counts, err1 := t.Counts(all, by)
	missing, err2 := t.Missing(recent(now.Time))
	live, err3 := t.Traffic(Query{From: now.Add(-rateWindow), To: now.Time})
	lastHour, err4 := t.Traffic(Query{From: now.Add(-time.Hour), To: now.Time})
	s.Counts, s.Groups, s.Missing, s.Now, s.Hour = counts.Total, counts.Rows, missing, live.Flow, lastHour.Flow
	return s, cmp.Or(err1, err2, err3, err4)
}

// A Code is a data code that someone owes.
type Code struct {
	Code    string `json:"code"`
	Title   string `json:"title"`
	TitleZH string `json:"title_zh"`
	// Every and Deadline are in seconds.
	Every    float64 `json:"every"`
	Deadline float64 `json:"deadline"`
}

// Choices are the values that a query's code and centre can take.
type Choices struct {
	Codes   []Code   `json:"codes"`
	Centres []string `json:"centres"`
}

// Choices returns the codes that are owed, and the centres that owe them.
func (t *Topic) Choices() Choices {
	r, choices := t.roster(), Choices{Codes: []Code{}}
	for _, code := range slices.Sorted(maps.Keys(r.codes)) {
		if o := r.codes[code]; len(o.duties) > 0 {
			choices.Codes = append(choices.Codes,
				Code{code, o.Title, o.TitleZH, o.Every.Seconds(), o.Deadline.Seconds()})
		}
	}
	choices.Centres = slices.DeleteFunc(append([]string{}, r.centres...), func(centre string) bool {
		return centre == ""
	})
	return choices
}

// Unready says why the topic cannot yet be served or asked about, or "".
func (t *Topic) Unready() string {
	if !t.Ledger.State().Following {
		return "the ledger is not at the journal's end; the broker may be away"
	}
	if !t.totals.loaded.Load() {
		return "the daily totals have not been read"
	}
	if t.queues.Load() == nil {
		return "the management API has not answered"
	}
	return ""
}

func ledgerState(s ledger.State) api.LedgerState {
	return api.LedgerState{
		Head: api.JournalPosition(s.Head), Since: s.Since, Whole: s.Whole,
		Following: s.Following, Rebuilding: s.Rebuilding,
	}
}
