package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/api"
)

func missingCommand() *cli.Command {
	return &cli.Command{
		Name:  "missing",
		Usage: "list the reports that are past their deadline and have not arrived, and why",
		Description: "The times are observation times. A province answers the file with \"metctl replay --upstream " +
			"FILE\". Examples:\n\n" +
			"   metctl missing --server http://localhost:8640 --from 3h\n" +
			"   metctl missing --server http://localhost:8641 --centre BEFZ --from yesterday --to yesterday --out " +
			"BEFZ.csv",
		Flags: remoteFlags(slices.Concat(periodFlags("a day before --to"), selectionFlags(),
			[]cli.Flag{zoneFlag()})...),
		Action: func(c *cli.Context) error {
			r, err := loadRemote(c, "from", "to", "zone", "centre", "station", "code")
			if err != nil {
				return err
			}
			r.query.Set("limit", fmt.Sprint(api.MaxRows))
			return show(c, r, "missing", printMissing)
		},
	}
}

func printMissing(s *screen, m api.Missing) error {
	if m.Count == 0 && m.Partial {
		s.line("Nothing is missing from the part that is counted.")
		return nil
	}
	if m.Count == 0 {
		s.line("Nothing is missing.")
		return nil
	}
	printGaps(s, m.Reports)
	s.row()
	s.line("Missing: %d reports of %d stations.", m.Count, m.StationCount)
	if m.Count > len(m.Reports) {
		s.line("Only the newest %d are listed: ask for a shorter period.", len(m.Reports))
	}
	printCauses(s, m)
	return nil
}

// printGaps puts the name last, as Chinese letters are wider than a column counts them.
func printGaps(s *screen, gaps []api.Gap) {
	s.row("station", "code", "time", "centre", "cause", "name")
	for _, g := range gaps {
		s.row(g.Station, g.Code, g.Time.Format(time.RFC3339), g.Centre, g.Cause, g.Name)
	}
}

func printCauses(s *screen, m api.Missing) {
	for _, cause := range slices.Sorted(maps.Keys(m.Causes)) {
		s.row("", fmt.Sprintf("%d %s", m.Causes[cause], cause.Advice()))
	}
}
