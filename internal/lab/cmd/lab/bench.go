package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/bench"
	"github.com/metrelay/metrelay/internal/program/command"
)

func benchCommand() *cli.Command {
	var o bench.Options
	var about strings.Builder
	for _, row := range bench.Rows() {
		fmt.Fprintf(&about, "%-10s %s\n", row.Name, row.About)
	}
	return &cli.Command{
		Name:        "bench",
		Usage:       "measure the named rows, or all but soak, beside their baselines",
		UsageText:   "scripts/bench uplink\nscripts/bench --runs 1 --scale 0.1 lan steady",
		Description: about.String(),
		Flags: []cli.Flag{
			&cli.IntFlag{
				Name:        "runs",
				DefaultText: "3, or 1 for a long case",
				Destination: &o.Runs,
				Usage:       "how often to run each side of each case",
			},
			&cli.Float64Flag{
				Name:        "scale",
				Value:       1,
				Destination: &o.Scale,
				Usage:       "multiply the size of the work by this",
			},
			&cli.Uint64Flag{Name: "seed", Value: 1, Destination: &o.Seed, Usage: "make other inputs"},
			&cli.StringFlag{Name: "case", Destination: &o.Case, Usage: "only the cases whose name holds `TEXT`"},
			&cli.PathFlag{
				Name:        "corpus",
				Destination: &o.Corpus,
				Usage:       "a `DIR` with surface-2400.bufr and real files under files/, for uplink",
			},
			&cli.PathFlag{Name: "plots", Destination: &o.Plots, Usage: "draw push-pull's plots into this `DIR`"},
			&cli.IntFlag{
				Name:        "prefetch",
				Value:       lab.ShovelPrefetch,
				Destination: &o.Prefetch,
				Usage:       "the Shovel's src-prefetch-count",
			},
			&cli.StringFlag{
				Name:        "tcp",
				DefaultText: "the machine's",
				Destination: &o.TCP,
				Usage:       "the `NAME` of TCP's congestion control for satellite, such as reno",
			},
			&cli.DurationFlag{
				Name:        "soak",
				Value:       30 * time.Minute,
				Destination: &o.Soak,
				Usage:       "how long soak lasts",
			},
			command.JSONFlag(),
		},
		Action: func(c *cli.Context) error {
			if o.Runs < 0 || o.Prefetch < 1 || !(o.Scale > 0) {
				return errors.New("--runs, --prefetch and --scale must be above 0")
			}
			rows, err := chooseRows(c.Args().Slice())
			if err != nil {
				return err
			}
			report, err := bench.Run(c.Context, rows, o, c.App.ErrWriter)
			if len(report.Results) == 0 {
				return cmp.Or(err, fmt.Errorf("no case has %q in its name", o.Case))
			}
			return errors.Join(err, show(c, report))
		},
	}
}

func benchInNamespaceCommand() *cli.Command {
	return &cli.Command{
		Name:   bench.NamespaceCommand,
		Hidden: true,
		Action: func(c *cli.Context) error {
			report, err := bench.RunInside(c.Context, c.Args().First(), c.App.ErrWriter)
			return errors.Join(err, command.PrintJSON(c, report))
		},
	}
}

func chooseRows(names []string) (rows []bench.Row, err error) {
	all := bench.Rows()
	if len(names) == 0 {
		return slices.DeleteFunc(all, func(r bench.Row) bool { return r.Name == "soak" }), nil
	}
	for _, name := range names {
		i := slices.IndexFunc(all, func(r bench.Row) bool { return r.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no row %q: scripts/bench --help lists them", name)
		}
		rows = append(rows, all[i])
	}
	return rows, nil
}
