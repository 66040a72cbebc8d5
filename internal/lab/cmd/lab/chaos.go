package main

import (
	"errors"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/chaos"
	"github.com/metrelay/metrelay/internal/program/command"
)

func chaosCommand() *cli.Command {
	var o chaos.Options
	return &cli.Command{
		Name:  "chaos",
		Usage: "send reports through seeded faults, and check that each arrives unchanged",
		UsageText: "scripts/chaos\nscripts/chaos --reports 1000000 --faults 100 --rate 250\n" +
			"scripts/chaos --faults 4 --only freeze",
		Description: "The faults:\n" + strings.Join(chaos.Names(), "\n"),
		Flags: []cli.Flag{
			&cli.Uint64Flag{
				Name:        "seed",
				Value:       1,
				Destination: &o.Seed,
				Usage:       "chooses the reports, the faults and their order",
			},
			&cli.IntFlag{Name: "faults", Value: 10, Destination: &o.Faults, Usage: "how many faults, or pairs of them"},
			&cli.IntFlag{
				Name:        "reports",
				Destination: &o.Reports,
				Usage:       "go on after the last fault until so many are sent",
			},
			&cli.Float64Flag{Name: "rate", Value: 300, Destination: &o.Rate, Usage: "reports a second"},
			&cli.StringFlag{
				Name:        "only",
				Destination: &o.Only,
				Usage:       "only single faults whose name matches this `REGEXP`",
			},
			&cli.DurationFlag{
				Name:        "patience",
				Value:       2 * time.Minute,
				Destination: &o.Patience,
				Usage:       "a report counts as lost this long after a repair",
			},
			&cli.BoolFlag{
				Name:        "withhold",
				Destination: &o.Withhold,
				Usage:       "hide one report from the checker, which must then fail",
			},
			&cli.PathFlag{Name: "logs", Usage: "at the end, copy every process's output into this `FOLDER`"},
			command.JSONFlag(),
		},
		Action: func(c *cli.Context) error {
			plan, err := chaos.NewPlan(o)
			if err != nil {
				return err
			}
			return lab.Run(c.Context, 3, lab.Options{Link: new(chaos.Line())}, func(l *lab.Lab) error {
				result, err := plan.Run(c.Context, l, c.App.ErrWriter)
				if c.IsSet("logs") {
					err = errors.Join(err, l.SaveLogs(c.Path("logs")))
				}
				return errors.Join(err, show(c, result))
			})
		},
	}
}
