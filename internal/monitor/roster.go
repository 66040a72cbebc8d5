package monitor

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/monitor/ledger"
	"github.com/metrelay/metrelay/internal/program/when"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

// What a listed station owes when its row names no data and none has come from it.
const (
	nationalHourly = "A.0001.0044.R001"
	regionalHourly = "A.0001.0042.R002"
)

// A roster is who owes what: the station list joined with what the ledger has heard. It never changes.
type roster struct {
	list   *stationlist.List
	series map[string][]ledger.Series

	members []*member // by identifier
	centres []string  // in order
	byID    map[string]*member
	codes   map[string]*owed
	// unlisted counts the stations that report but are not in the list.
	unlisted int
}

// A member is a station, or a sender of files that cover many.
type member struct {
	id, name, centre string
	number           int // its place in the roster's members
	listed           *stationlist.Station
	measurable       bool
}

// owed is one code and those who owe it.
type owed struct {
	catalog.Entry
	duties []duty
	// series is the number of the ledger's series, and first the earliest time that any of them answered.
	series int
	first  int64
	// packers are the centres that send the code in files of many stations.
	packers map[string]bool
}

// A duty is one member's owing of one code.
type duty struct {
	*member
	// number is the member's, copied to spare counting a fetch, and group is its centre's place in the roster's
	// centres.
	number, group int
	sender        string
	series        int // -1 if never heard
	// It owes from from up to to or, if patchy is set, where one of periods holds and no excuse does.
	from, to int64
	patchy   bool
	periods  []when.Span
}

func (d *duty) owes(slot int64) bool {
	if !d.patchy {
		return d.from <= slot && slot < d.to
	}
	holds := func(s when.Span) bool { return s.Holds(time.Unix(slot, 0)) }
	return slices.ContainsFunc(d.periods, holds) && !slices.ContainsFunc(d.listed.Excused, holds)
}

func (t *Topic) roster() *roster {
	t.rosterMu.Lock()
	defer t.rosterMu.Unlock()
	list, series := t.Stations.List(), t.Ledger.Series()
	same := func(a, b []ledger.Series) bool { return &a[0] == &b[0] }
	if r := t.lastRoster; r == nil || r.list != list || !maps.EqualFunc(r.series, series, same) {
		t.lastRoster = t.newRoster(list, series)
	}
	return t.lastRoster
}

func (t *Topic) newRoster(list *stationlist.List, series map[string][]ledger.Series) *roster {
	r := &roster{list: list, series: series, byID: make(map[string]*member, len(list.All())), codes: map[string]*owed{}}
	for _, e := range t.Ledger.Catalog.Entries() {
		if e.Every > 0 {
			r.codes[e.Code] = &owed{
				Entry:   e,
				series:  len(series[e.Code]),
				first:   math.MaxInt64,
				packers: map[string]bool{},
			}
		}
	}
	// A province may be given the whole country's list.
	for _, s := range list.All() {
		if t.Centre == "" || s.Centre == "" || s.Centre == t.Centre {
			r.add(&member{id: s.ID, name: s.Name, centre: s.Centre, listed: s})
		}
	}
	heard := t.addHeard(r)
	t.addUnheard(r, heard)
	slices.SortFunc(r.members, func(a, b *member) int { return strings.Compare(a.id, b.id) })
	centres := map[string]bool{}
	for i, m := range r.members {
		m.number, m.centre = i, cmp.Or(m.centre, t.Centre)
		centres[m.centre] = true
	}
	r.centres = slices.Sorted(maps.Keys(centres))
	for _, o := range r.codes {
		for i := range o.duties {
			d := &o.duties[i]
			d.number = d.member.number
			d.group, _ = slices.BinarySearch(r.centres, d.centre)
		}
		// Counting then runs through memory in order.
		slices.SortFunc(o.duties, func(a, b duty) int { return a.number - b.number })
	}
	return r
}

func (r *roster) add(m *member) *member {
	m.number = len(r.members)
	r.members, r.byID[m.id] = append(r.members, m), m
	return m
}

// addHeard adds the duties of the ledger's series, and returns the codes of each member's.
func (t *Topic) addHeard(r *roster) (heard [][]string) {
	heard = make([][]string, len(r.members))
	unlisted := map[string]bool{}
	for _, code := range slices.Sorted(maps.Keys(r.series)) {
		o := r.codes[code]
		o.duties = make([]duty, 0, o.series)
		superseded := r.superseded(code)
		for n, s := range r.series[code] {
			m := r.byID[r.list.StationOf(s.Source)]
			switch {
			case superseded[n]:
				continue
			case m != nil:
			case s.First == 0:
				continue
			case r.list != nil && !s.Many:
				unlisted[s.Source] = true
				continue
			default:
				m, heard = r.add(&member{id: s.Source}), append(heard, nil)
			}
			if s.First != 0 {
				o.first, m.centre = min(o.first, s.First), cmp.Or(m.centre, s.Centre)
			}
			if s.Many {
				o.packers[s.Centre], o.packers[""] = true, true
			}
			heard[m.number] = append(heard[m.number], code)
			if m.listed != nil {
				t.addListed(o, duty{member: m, sender: s.Sender, series: n})
			} else if s.First != 0 {
				o.duties, m.measurable = append(o.duties,
					duty{
						member: m, sender: s.Sender, series: n, from: s.First, to: cmp.Or(s.Until, math.MaxInt64),
					}), true
			}
		}
	}
	r.unlisted = len(unlisted)
	return heard
}

// superseded returns the numbers of the series that are not counted. A station that has sent a code under several of
// its identifiers owes it once, and is counted by the identifier that it used last.
func (r *roster) superseded(code string) map[int]bool {
	series, latest, superseded := r.series[code], map[string]int{}, map[int]bool{}
	for n, s := range series {
		station := r.list.Find(s.Source)
		if station == nil || len(station.WIGOS) == 0 {
			continue
		}
		other, seen := latest[station.ID]
		switch {
		case !seen:
			latest[station.ID] = n
		case s.First != 0 && (series[other].First == 0 || s.LastDay >= series[other].LastDay):
			latest[station.ID], superseded[other] = n, true
		default:
			superseded[n] = true
		}
	}
	return superseded
}

// addUnheard adds what listed stations owe and have never sent. Unless the list says which stations report
// inside files of many, such a station is taken to do so if it has no agent and its centre sends the code that way.
func (t *Topic) addUnheard(r *roster, heard [][]string) {
	listSays := slices.ContainsFunc(r.list.All(), func(s *stationlist.Station) bool { return s.Via != "" })
	for _, m := range r.members {
		if m.listed == nil {
			continue
		}
		for _, d := range m.listed.Duties {
			code := d.Code
			if code == "" && len(heard[m.number]) == 0 && !m.listed.IsRadar() {
				if code = nationalHourly; m.id[0] > '9' {
					code = regionalHourly
				}
			}
			o := r.codes[code]
			switch {
			case o == nil || slices.Contains(heard[m.number], code):
			case d.Topic == "" && !t.Main && o.series == 0:
			case !listSays && o.packers[m.centre] && t.Ledger.Agent(m.id) == nil:
			default:
				heard[m.number] = append(heard[m.number], code)
				t.addListed(o, duty{member: m, sender: m.id, series: -1})
			}
		}
	}
}

// addListed adds a duty for the periods that the list gives, if it gives any.
func (t *Topic) addListed(o *owed, d duty) {
	var periods []when.Span
	for _, listed := range d.listed.Duties {
		if (listed.Code == o.Code || listed.Code == "") &&
			(listed.Topic == "" || strings.EqualFold(listed.Topic, t.Names.Topic)) {
			periods = append(periods, listed.During)
		}
	}
	if len(periods) == 0 || d.listed.Via != "" {
		return
	}
	d.from, d.to, d.patchy = math.MinInt64, math.MaxInt64, len(periods) > 1 || len(d.listed.Excused) > 0
	if only := periods[0]; d.patchy {
		d.periods = slices.Clone(periods)
	} else if d.from = only.Start.Unix(); !only.End.IsZero() {
		d.to = only.End.Unix()
	}
	o.duties, d.measurable = append(o.duties, d), true
}
