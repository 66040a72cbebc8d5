package main

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/api"
)

func ratesCommand() *cli.Command {
	return &cli.Command{
		Name:      "rates",
		Usage:     "show the arrival and on-time rates of a day or a month",
		ArgsUsage: "[DAY | MONTH]",
		Description: "Days are UTC's, and are kept for 13 months. Examples:\n\n" +
			"   metctl rates --server http://localhost:8640 yesterday\n" +
			"   metctl rates --server http://localhost:8641 --by centre --out january.xlsx 2027-01",
		Flags: remoteFlags(slices.Concat(periodFlags("the start of the month"), selectionFlags(), []cli.Flag{
			&cli.StringFlag{
				Name:  "by",
				Usage: "a row for each `KIND`: station, centre, code, day or month",
				Value: "station",
			},
		})...),
		Action: func(c *cli.Context) error {
			r, err := loadRemote(c, "from", "to", "centre", "station", "code", "by")
			if err != nil {
				return err
			}
			r.query.Set("period", c.Args().First())
			r.query.Set("limit", fmt.Sprint(api.MaxRows))
			return show(c, r, "rates", printRates)
		},
	}
}

func printRates(s *screen, t api.Table) error {
	s.row(t.By, "expected", "arrived", "on time", "late", "missing", "corrected", "repeated", "arrival rate",
		"on-time rate", "arrived here")
	for _, r := range append(t.Rows, t.Total) {
		s.row(r.Key, r.Expected, r.Arrived, r.OnTime, r.Late, r.Missing, r.Corrected, r.Repeated,
			percent(r.ArrivalRate), percent(r.OnTimeRate), r.Local, r.Name)
	}
	return nil
}
