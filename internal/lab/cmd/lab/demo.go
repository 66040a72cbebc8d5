package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/demo"
	"github.com/metrelay/metrelay/internal/program/command"
)

func demoCommand() *cli.Command {
	return &cli.Command{
		Name:      "demo",
		Usage:     "send the reports of 100 simulated stations through a lab of its own",
		UsageText: "scripts/demo",
		Flags:     []cli.Flag{command.JSONFlag()},
		Action: func(c *cli.Context) error {
			fmt.Fprintln(c.App.ErrWriter,
				"Building metrelay, then starting a province and the national centre, joined by 2 Mbit/s and 40 ms.")
			return lab.Run(c.Context, 0, lab.Options{Link: &lab.Shape{Rate: 2e6, RTT: 40 * time.Millisecond}},
				func(l *lab.Lab) error {
					fmt.Fprintln(c.App.ErrWriter,
						"100 stations each write a BUFR file and send it with station-client.")
					result, err := demo.Run(c.Context, l, 100)
					if err != nil {
						return err
					}
					return errors.Join(show(c, result), result.Err())
				})
		},
	}
}
