package monitor

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

// A Station is one station's reports in a period.
type Station struct {
	api.Row
	// Listed is its part of the station list, if it has one.
	Listed     *stationlist.Station `json:"listed,omitempty"`
	Measurable bool                 `json:"measurable"`
	Agent      *Agent               `json:"agent,omitempty"`
	// Observations are newest first.
	Observations []Observation `json:"observations"`
}

// An Observation is one scheduled report. State is a [GridRow]'s letter.
type Observation struct {
	Code      string    `json:"code"`
	Time      time.Time `json:"time"`
	State     string    `json:"state"`
	Local     bool      `json:"local"`
	Corrected bool      `json:"corrected,omitempty"`
	Repeated  int       `json:"repeated,omitempty"`
	Cause     api.Cause `json:"cause,omitempty"`
}

// Station returns the reports of q.Station.
func (t *Topic) Station(q Query) (Station, error) {
	r, now := t.roster(), t.now()
	result := Station{
		Row:          api.Row{Key: q.Station},
		Agent:        t.describe(t.Ledger.Agent(q.Station), now),
		Observations: []Observation{},
	}
	m := r.byID[q.Station]
	if m == nil && result.Agent == nil {
		return result, answer.NotFound(fmt.Errorf("no station %q is expected in the topic %s; "+
			"a search finds its reports all the same", q.Station, t.Names.Topic))
	} else if m == nil {
		return result, nil
	}
	result.Name, result.Centre, result.Listed, result.Measurable = m.name, m.centre, m.listed, m.measurable
	var failure error
	err := t.sheets(r, q, func(s *sheet, duties []*duty) {
		d := duties[0]
		whole, agent := s.outcome(d), t.Ledger.Agent(d.sender)
		result.Agent = cmp.Or(result.Agent, t.describe(agent, now))
		heard := sync.OnceValue(func() uint64 { return t.heardCentres(r, s)[d.group] })
		for times := whole.owed; times != 0; times &= times - 1 {
			o, slot := whole, s.slot(bits.TrailingZeros64(times))
			if o.owed = times & -times; o.repeats > 0 {
				cell, err := t.Ledger.Cell(s.Code, d.series, slot)
				o.repeats, failure = int64(cell.Repeats()), cmp.Or(failure, err)
			}
			var c api.Counts
			s.count(&o, &c)
			result.Add(&c)
			one := Observation{
				Code: s.Code, Time: utc(slot), State: string(m.letter(notExpected.with(&c))),
				Local: c.Local > 0, Corrected: c.Corrected > 0, Repeated: int(c.Repeated),
			}
			if c.Missing > 0 {
				blames := t.blames(s, &o, agent, heard(), now)
				one.Cause = blames[slices.IndexFunc(blames[:], func(b blame) bool { return b.times != 0 })].cause
			}
			result.Observations = append(result.Observations, one)
		}
	})
	slices.SortFunc(result.Observations, func(a, b Observation) int {
		return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.Code, b.Code))
	})
	result.Row = result.Rated()
	return result, cmp.Or(err, failure)
}
