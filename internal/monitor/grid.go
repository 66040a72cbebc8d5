package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/program/answer"
)

// Counts returns the query's counts by "station", "centre", "code" or "hour".
func (t *Topic) Counts(q Query, by string) (api.Table, error) {
	covered := coverage(t.Ledger.State(), q.From)
	r := t.roster()
	groups := map[string]*api.Row{}
	group := func(key string) *api.Row {
		if groups[key] == nil {
			groups[key] = &api.Row{Key: key}
		}
		return groups[key]
	}
	var rows []*api.Row
	var err error
	switch by {
	case "code", "hour":
		var row *api.Row
		var last *owed
		var lastHour int64
		err = t.tally(r, q, func(s *sheet, _ *duty, c *api.Counts) {
			if s.owed != last || s.hour != lastHour {
				last, lastHour = s.owed, s.hour
				row = group(map[string]string{"code": s.Code, "hour": utc(s.hour).Format(time.RFC3339)}[by])
			}
			row.Add(c)
		})
	case "centre":
		counts := make([]api.Counts, len(r.centres))
		err = t.tally(r, q, func(_ *sheet, d *duty, c *api.Counts) { counts[d.group].Add(c) })
		for i, centre := range r.centres {
			if counts[i] != (api.Counts{}) {
				rows = append(rows, &api.Row{Key: centre, Counts: counts[i]})
			}
		}
	case "station":
		counts := make([]api.Counts, len(r.members))
		err = t.tally(r, q, func(_ *sheet, d *duty, c *api.Counts) { counts[d.number].Add(c) })
		for i, m := range r.members {
			if counts[i] != (api.Counts{}) {
				rows = append(rows, &api.Row{Key: m.id, Name: m.name, Centre: m.centre, Counts: counts[i]})
			}
		}
	default:
		err = answer.Invalid(fmt.Errorf("counts go by station, centre, code or hour, not by %q", by))
	}
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		rows = append(rows, groups[key])
	}
	return newTable(by, rows, q, covered), err
}

func utc(unix int64) time.Time { return time.Unix(unix, 0).UTC() }

// A state is how a station stood in a period. The worst of its reports decides.
type state uint8

const (
	notExpected state = iota
	onTime
	pending
	late
	partlyMissing
	missing
)

// stateLetters spell the states in order; notMeasurable stands for every hour of a station that cannot be counted.
const (
	stateLetters  = ".owlpm"
	notMeasurable = 'n'
)

func (s state) with(c *api.Counts) state {
	var other state
	switch {
	case c.Missing > 0 && c.Arrived == 0:
		other = missing
	case c.Missing > 0:
		other = partlyMissing
	case c.Late > 0:
		other = late
	case c.Pending > 0:
		other = pending
	case c.Arrived > 0:
		other = onTime
	}
	least := min(s, other)
	if max(s, other) == missing && least != missing && least != notExpected && least != pending {
		return partlyMissing
	}
	return max(s, other)
}

// A Grid is stations by hours, with those in the freshest trouble first.
type Grid struct {
	Hours []time.Time `json:"hours"`
	Rows  []GridRow   `json:"rows"`
	Count int         `json:"count"`
}

// A GridRow has a letter for each hour: o on time, w waiting for the deadline, l late, p partly missing,
// m missing, n not measurable, and a full stop where nothing was expected.
type GridRow struct {
	api.Row
	States string `json:"states"`
}

// Grid returns a page of the grid, from the start of the query's first hour.
func (t *Topic) Grid(q Query) (Grid, error) {
	if err := q.check(); err != nil {
		return Grid{}, err
	}
	var grid Grid
	q.From = q.From.Truncate(time.Hour)
	for h := q.From; h.Before(q.To); h = h.Add(time.Hour) {
		grid.Hours = append(grid.Hours, h.UTC())
	}
	r, start := t.roster(), grid.Hours[0].Unix()
	width := len(r.members)
	states, counts, lastGap := make([]state, width*len(grid.Hours)), make([]api.Counts, width), make([]int64, width)
	err := t.tally(r, q, func(s *sheet, d *duty, c *api.Counts) {
		cell := &states[int(s.hour-start)/hour*width+d.number]
		*cell = cell.with(c)
		if counts[d.number].Add(c); c.Missing > 0 {
			lastGap[d.number] = max(lastGap[d.number], s.hour)
		}
	})
	var shown []int
	for i, m := range r.members {
		if (counts[i] != api.Counts{} || q.Code == "") && q.selects(m.id, m.name, m.centre) {
			shown = append(shown, i)
		}
	}
	slices.SortFunc(shown, func(a, b int) int {
		return cmp.Or(cmp.Compare(lastGap[b], lastGap[a]), cmp.Compare(counts[b].Missing, counts[a].Missing),
			cmp.Compare(counts[b].Late, counts[a].Late), a-b)
	})
	grid.Count, grid.Rows = len(shown), []GridRow{}
	for _, i := range page(shown, q) {
		m := r.members[i]
		var letters strings.Builder
		for h := range grid.Hours {
			letters.WriteByte(m.letter(states[h*width+i]))
		}
		grid.Rows = append(grid.Rows,
			GridRow{api.Row{Key: m.id, Name: m.name, Centre: m.centre, Counts: counts[i]}.Rated(), letters.String()})
	}
	return grid, err
}

func (m *member) letter(s state) byte {
	if !m.measurable {
		return notMeasurable
	}
	return stateLetters[s]
}

// A Map is the stations that have coordinates, as parallel lists. States has a [GridRow]'s letter for each.
type Map struct {
	Stations  []string  `json:"stations"`
	Lat       []float32 `json:"lat"`
	Lon       []float32 `json:"lon"`
	States    string    `json:"states"`
	Unlocated int       `json:"unlocated"`
}

// Map returns each station's state over the query's period.
func (t *Topic) Map(q Query) (Map, error) {
	r := t.roster()
	states := make([]state, len(r.members))
	err := t.tally(r, q, func(_ *sheet, d *duty, c *api.Counts) { states[d.number] = states[d.number].with(c) })
	result := Map{Stations: []string{}, Lat: []float32{}, Lon: []float32{}}
	var letters strings.Builder
	short := func(degrees float64) float32 { return float32(math.Round(degrees*1000) / 1000) }
	for i, m := range r.members {
		switch {
		case !q.selects(m.id, m.name, m.centre):
		case m.listed == nil || !m.listed.Located:
			result.Unlocated++
		default:
			result.Stations = append(result.Stations, m.id)
			result.Lat, result.Lon = append(result.Lat, short(m.listed.Lat)), append(result.Lon, short(m.listed.Lon))
			letters.WriteByte(m.letter(states[i]))
		}
	}
	result.States = letters.String()
	return result, err
}
