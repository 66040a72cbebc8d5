package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/program/when"
)

// Rates returns the totals of the UTC days that the query touches, by "station", "centre", "code", "day" or "month".
func (t *Topic) Rates(q Query, by string) (api.Table, error) {
	layout, byTime := map[string]string{"day": time.DateOnly, "month": "2006-01"}[by]
	if !byTime && !slices.Contains([]string{"station", "centre", "code"}, by) {
		return api.Table{}, answer.Invalid(fmt.Errorf("rates go by station, centre, code, day or month, not by %q", by))
	}
	if !q.From.Before(q.To) {
		return api.Table{}, answer.Invalid(errors.New("the period is empty"))
	}
	if !t.totals.loaded.Load() {
		return api.Table{}, fmt.Errorf("the daily totals have not been read from %s yet: try again", t.Names.Totals)
	}
	var rows []*api.Row
	groups := map[string]*api.Row{}
	group := func(key string) *api.Row {
		row := groups[key]
		if row == nil {
			row = &api.Row{Key: key}
			groups[key], rows = row, append(rows, row)
		}
		return row
	}
	var today api.Counts
	reader := dayReader{rowOf: func(station, centre, code string) *api.Counts {
		switch {
		case q.Code != "" && q.Code != code || !q.selects(station, t.searchedName(q, station), centre):
			return nil
		case byTime:
			return &today
		case by == "centre":
			return &group(centre).Counts
		case by == "code":
			return &group(code).Counts
		}
		row := group(station)
		row.Centre = centre
		return &row.Counts
	}}
	now, state := time.Now(), t.Ledger.State()
	covered := coverage(state, now) // Stored days may reach further back than the ledger.
	first := utc(max(q.From.Unix(), now.Add(-totalsKept).Unix())).Truncate(when.Day)
	for start := first; start.Before(q.To) && start.Before(now); start = start.Add(when.Day) {
		d, _, err := t.day(start)
		if today = (api.Counts{}); d != nil {
			err = reader.add(d)
		}
		if err != nil {
			return api.Table{}, fmt.Errorf("%s: %w", start.Format(time.DateOnly), err)
		}
		switch {
		case d == nil && state.Rebuilding && start.Before(state.Since):
			covered.Partial, covered.Since = true, start.Add(when.Day)
		case d != nil && d.from > d.start && (!state.Whole || d.from > state.Since.Unix()):
			covered.Partial, covered.Since = true, utc(d.from)
		}
		if today != (api.Counts{}) {
			group(start.Format(layout)).Add(&today)
		}
	}
	for _, row := range rows {
		row.Derive()
	}
	return t.ratesTable(by, rows, q, covered), nil
}

// searchedName spares a query that searches nothing the look-up of each station's name.
func (t *Topic) searchedName(q Query, station string) string {
	if q.Search == "" {
		return ""
	}
	return t.Stations.Lookup(station, "name")
}

// ratesTable puts stations worst first, and the rest in order.
func (t *Topic) ratesTable(by string, rows []*api.Row, q Query, covered api.Coverage) api.Table {
	slices.SortFunc(rows, func(a, b *api.Row) int { return cmp.Compare(a.Key, b.Key) })
	if by != "station" {
		return newTable(by, rows, q, covered)
	}
	table := newTable(by, worstFirst(rows), q, covered)
	for i := range table.Rows {
		table.Rows[i].Name = t.Stations.Lookup(table.Rows[i].Key, "name")
	}
	return table
}

// worstFirst orders rows by their reports that were not on time. Equal ones keep their order.
func worstFirst(rows []*api.Row) []*api.Row {
	byShortfall := map[int64][]*api.Row{}
	for _, row := range rows {
		byShortfall[row.OnTime-row.Expected] = append(byShortfall[row.OnTime-row.Expected], row)
	}
	ordered := make([]*api.Row, 0, len(rows))
	for _, shortfall := range slices.Sorted(maps.Keys(byShortfall)) {
		ordered = append(ordered, byShortfall[shortfall]...)
	}
	return ordered
}
