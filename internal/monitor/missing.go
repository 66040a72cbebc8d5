package monitor

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
)

type blame struct {
	cause api.Cause
	times uint64
}

// blames parts a duty's missing times by cause. heard is the times for which anything came from its centre.
func (t *Topic) blames(s *sheet, o *outcome, agent *ledger.Agent, heard uint64, now moment) [6]blame {
	var idle uint64
	rest := api.CauseSilent
	if agent != nil { // An agent that had nothing to send at the deadline had no file.
		idle = s.upTo(agent.Idle.Add(-s.Deadline).Unix())
	}
	switch {
	case agent == nil && t.Ledger.National:
		rest = api.CauseUnknown
	case agent == nil || now.silent(agent):
	case agent.Problem != "" || agent.Held > 0 && agent.Waiting == 0:
		rest = api.CauseAgent
	case agent.Waiting > 0:
		rest = api.CauseBacklog
	default:
		rest = api.CauseNoFile
	}
	blames := [...]blame{
		{api.CauseQuarantined, o.quarantined},
		{api.CauseUplink, o.local},
		{api.CauseNoFile, idle},
		{api.CauseCentre, now.dueInOutage(s, agent)},
		{api.CauseUplink, ^heard},
		{rest, s.all},
	}
	left := o.owed & s.due &^ o.arrived
	for i := range blames {
		blames[i].times &= left
		left &^= blames[i].times
	}
	return blames
}

// dueInOutage returns the times whose deadline fell in an outage from which their sender may not have recovered.
func (now moment) dueInOutage(s *sheet, agent *ledger.Agent) uint64 {
	if !now.outage.within(afterOutage, now.Time) || agent != nil && now.silent(agent) {
		return 0
	}
	dueBy := func(t time.Time) uint64 { return s.upTo(t.Add(-s.Deadline).Unix()) }
	// Senders need no longer to come back than the outage took.
	ended := cmp.Or(now.outage.Ended, now.Time)
	return dueBy(ended.Add(ended.Sub(now.outage.Since))) &^ dueBy(now.outage.Since)
}

// heardCentres returns, by centre, the times for which its uplink is known to have worked. Only the
// national tier can doubt that, and not for a centre with one station.
func (t *Topic) heardCentres(r *roster, s *sheet) []uint64 {
	heard, stations := make([]uint64, len(r.centres)), make([]int, len(r.centres))
	for i := 0; t.Ledger.National && i < len(s.duties); i++ {
		d := &s.duties[i]
		if stations[d.group]++; heard[d.group] != s.all {
			heard[d.group] |= s.outcome(d).local
		}
	}
	for i, centre := range r.centres {
		if stations[i] <= 1 || centre == "" {
			heard[i] = s.all
		}
	}
	return heard
}

// Missing returns what is missing, and why.
func (t *Topic) Missing(q Query) (api.Missing, error) {
	r, now := t.roster(), t.now()
	result := api.Missing{Coverage: coverage(t.Ledger.State(), q.From), Causes: map[api.Cause]int{}}
	debtors := make([]*api.Debtor, len(r.members))
	kept := map[*owed]int{}
	err := t.sheets(r, q, func(s *sheet, duties []*duty) {
		heard, before := t.heardCentres(r, s), len(result.Reports)
		enough := q.stationsOnly || kept[s.owed] >= q.Offset+q.Limit
		for _, d := range duties {
			if s.flawless(d) {
				continue
			}
			o := s.outcome(d)
			if o.owed&s.due&^o.arrived == 0 {
				continue
			}
			for _, b := range t.blames(s, &o, t.Ledger.Agent(d.sender), heard[d.group], now) {
				if b.times == 0 || q.without != nil && q.without(b.cause) {
					continue
				}
				gap := api.Gap{
					Station: d.id,
					Code:    s.Code,
					Time:    utc(s.slot(bits.Len64(b.times) - 1)),
					Centre:  d.centre,
					Name:    d.name,
					Cause:   b.cause,
				}
				count := bits.OnesCount64(b.times)
				result.Count, result.Causes[b.cause] = result.Count+count, result.Causes[b.cause]+count
				debtors[d.number] = addMissing(debtors[d.number], gap, count)
				if !enough {
					result.Reports = trimGaps(appendGaps(result.Reports, gap, s, b.times), before, q.Offset+q.Limit)
				}
			}
		}
		kept[s.owed] += len(result.Reports) - before
	})
	slices.SortFunc(result.Reports, newestFirst)
	debtors = slices.DeleteFunc(debtors, func(d *api.Debtor) bool { return d == nil })
	slices.SortFunc(debtors, func(a, b *api.Debtor) int { return newestFirst(a.Gap, b.Gap) })
	result.Reports, result.StationCount, result.Stations = page(result.Reports, q), len(debtors), []api.Debtor{}
	for _, d := range page(debtors, q) {
		result.Stations = append(result.Stations, *d)
	}
	return result, err
}

// addMissing counts missing reports against a station, which is nil at first, and keeps its newest gap.
func addMissing(debtor *api.Debtor, gap api.Gap, count int) *api.Debtor {
	if debtor == nil {
		debtor = &api.Debtor{}
	}
	debtor.Missing += count
	if gap.Time.After(debtor.Time) || gap.Time.Equal(debtor.Time) && gap.Code < debtor.Code {
		debtor.Gap = gap
	}
	return debtor
}

// appendGaps appends a copy of gap for each of the sheet's times whose bit is set.
func appendGaps(gaps []api.Gap, gap api.Gap, s *sheet, times uint64) []api.Gap {
	for ; times != 0; times &= times - 1 {
		gap.Time = utc(s.slot(bits.TrailingZeros64(times)))
		gaps = append(gaps, gap)
	}
	return gaps
}

// trimGaps keeps the newest of those from an index on, once they are many. An hour of minute data can hold millions.
func trimGaps(gaps []api.Gap, from, keep int) []api.Gap {
	if len(gaps)-from <= 2*keep+10_000 {
		return gaps
	}
	slices.SortFunc(gaps[from:], newestFirst)
	return gaps[:from+keep]
}

func newestFirst(a, b api.Gap) int {
	if order := b.Time.Compare(a.Time); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.Station, b.Station), strings.Compare(a.Code, b.Code))
}
