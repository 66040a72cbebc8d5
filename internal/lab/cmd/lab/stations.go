package main

import (
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

func stationsCommand() *cli.Command {
	return &cli.Command{
		Name:      "stations",
		Usage:     "write simulated stations' BUFR files into a folder each minute, for station-client to watch",
		UsageText: "scripts/lab stations --dir /tmp/reports --count 100",
		Flags: []cli.Flag{
			&cli.PathFlag{Name: "dir", Required: true, Usage: "the `FOLDER`, which must exist"},
			&cli.IntFlag{Name: "count", Value: 100, Usage: "how many stations"},
			&cli.BoolFlag{Name: "once", Usage: "write this minute's files and end"},
		},
		Action: writeStations,
	}
}

func writeStations(c *cli.Context) error {
	if c.Int("count") < 1 || c.Int("count") > 100000 {
		return errors.New("--count must be from 1 to 100000")
	}
	first := time.Now().Truncate(time.Minute)
	for minute := first; broker.Sleep(c.Context, time.Until(minute)); minute = minute.Add(time.Minute) {
		for i := range c.Int("count") {
			if _, err := sim.NewStation(1, i).Write(c.Path("dir"), minute); err != nil {
				return err
			}
		}
		if c.Bool("once") {
			break
		}
	}
	return nil
}
