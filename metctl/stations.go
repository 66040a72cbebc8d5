package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

// shownStations is how many stations the text shows as a sample. JSON has them all.
const shownStations = 5

// listCheck is how a station list was read.
type listCheck struct {
	Sheets   []stationlist.Sheet    `json:"sheets"`
	Stations []*stationlist.Station `json:"stations"`
}

func stationsCommand() *cli.Command {
	const example = "\n\n   metctl stations check stations.xlsx"
	return &cli.Command{
		Name:        "stations",
		Usage:       "check a station list before a server reads it",
		Description: "Example:" + example,
		Subcommands: []*cli.Command{{
			Name:        "check",
			Usage:       "show how each column of a station list is understood, and what is passed over",
			ArgsUsage:   "FILE",
			Description: "It needs no server, and fails where a server would refuse the list. Example:" + example,
			Flags: []cli.Flag{
				&cli.StringFlag{
					Name: "catalog", Usage: "the server's catalog `FILE`", DefaultText: "built in", TakesFile: true,
				},
				&cli.StringFlag{Name: "encoding", Usage: "the list's `ENCODING`, such as gbk", DefaultText: "detected"},
				command.JSONFlag(),
			},
			Action: checkStations,
		}},
	}
}

func checkStations(c *cli.Context) error {
	if c.NArg() != 1 {
		return errors.New("name one station list; see " + c.Command.HelpName + " --help")
	}
	codes, err := catalog.Load(c.String("catalog"))
	if err != nil {
		return err
	}
	list, err := stationlist.Read(c.Args().First(), c.String("encoding"))
	if err != nil {
		return err
	}
	return present(c, listCheck{list.Sheets(), list.All()}, func(s *screen, result listCheck) error {
		for _, sheet := range result.Sheets {
			printSheet(s, sheet)
		}
		printStations(s, result.Stations)
		return list.CheckCodes(codes)
	})
}

func printSheet(s *screen, sheet stationlist.Sheet) {
	if sheet.PassedOver != "" {
		s.line("sheet %q is passed over: %s", sheet.Name, sheet.PassedOver)
		s.row()
		return
	}
	if sheet.Name != "" {
		s.line("sheet %q", sheet.Name)
	}
	s.row("read as", "values", "column")
	for _, column := range sheet.Columns {
		heading := column.Heading
		if column.Note != "" {
			heading += ": " + column.Note
		}
		s.row(column.Meaning, column.Values, heading)
	}
	s.row()
	for _, skipped := range sheet.Skipped {
		s.line("row %d is passed over as %s: %s", skipped.Row, skipped.Reason, skipped.Text)
	}
}

func printStations(s *screen, all []*stationlist.Station) {
	shown := all[:min(len(all), shownStations)]
	s.line("stations: %d, of which %d shown", len(all), len(shown))
	s.row("station", "centre", "lat", "lon", "name")
	for _, station := range shown {
		if station.Located {
			s.row(station.ID, station.Centre, station.Lat, station.Lon, station.Name)
		} else {
			s.row(station.ID, station.Centre, "-", "-", station.Name)
		}
	}
}
