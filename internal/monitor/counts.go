package monitor

import "github.com/metrelay/metrelay/internal/api"

func newTable(by string, rows []*api.Row, q Query, covered api.Coverage) api.Table {
	table := api.Table{Coverage: covered, By: by, Rows: []api.Row{}, Count: len(rows), Total: api.Row{Key: "total"}}
	for _, row := range rows {
		table.Total.Add(&row.Counts)
	}
	for _, row := range page(rows, q) {
		table.Rows = append(table.Rows, row.Rated())
	}
	table.Total = table.Total.Rated()
	return table
}
