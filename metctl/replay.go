package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/api"
)

func replayCommand() *cli.Command {
	return &cli.Command{
		Name:      "replay",
		Usage:     "send journalled reports again, to a consumer's queue or to the national centre",
		ArgsUsage: "[FILE that metctl missing wrote]",
		Description: "It takes the reports that were observed or that arrived in the period, " +
			"or those that the file lists. Examples:\n\n" +
			"   metctl replay --server http://localhost:8641 --from yesterday --to yesterday --queue " +
			"Q.OBS.TO.CIMISS\n" +
			"   metctl replay --server http://localhost:8640 --upstream BEFZ.csv",
		Flags: remoteFlags(append(
			periodFlags(""),
			zoneFlag(),
			&cli.StringFlag{
				Name:  "by",
				Usage: "hold only one `TIME` of a report to the period: observation or arrival",
			},
			&cli.StringSliceFlag{Name: "station", Usage: "only these `STATIONS`, with commas between them"},
			&cli.StringSliceFlag{Name: "code", Usage: "only these data `CODES`"},
			&cli.StringFlag{
				Name:  "filter",
				Usage: "only the reports that this `EXPRESSION` matches, as in metctl subscribe",
			},
			&cli.StringFlag{
				Name:  "queue",
				Usage: "the `NAME` of the queue or subscription; a subscription's form and filter apply",
			},
			&cli.StringFlag{
				Name:        "form",
				Usage:       "the body's `FORM`, raw, cts2 or batch",
				DefaultText: "the subscription's, else raw",
			},
			&cli.BoolFlag{
				Name:               "upstream",
				Usage:              "send them up to the national centre, as backlog",
				DisableDefaultText: true,
			},
			&cli.BoolFlag{
				Name:               "resend",
				Usage:              "with --upstream, deliver again even those that the national centre has had",
				DisableDefaultText: true,
			},
			&cli.BoolFlag{Name: "dry-run", Usage: "count, and send nothing", DisableDefaultText: true},
		)...),
		Action: replay,
	}
}

func replay(c *cli.Context) error {
	r, err := loadRemote(c, "from", "to", "zone")
	if err != nil {
		return err
	}
	words := func(flag string) []string {
		return strings.Fields(strings.NewReplacer(",", " ", "，",
			" ").Replace(strings.ToUpper(strings.Join(c.StringSlice(flag), " "))))
	}
	request := api.Replay{
		By:       c.String("by"),
		Stations: words("station"),
		Codes:    words("code"),
		Filter:   c.String("filter"),
		Queue:    c.String("queue"),
		Form:     c.String("form"),
		Upstream: c.Bool("upstream"),
		DryRun:   c.Bool("dry-run"),
		Resend:   c.Bool("resend"),
	}
	if c.NArg() > 1 || c.IsSet("from") == (c.NArg() == 1) {
		return errors.New("give either --from, or one file that metctl missing wrote; put quotes around a time that " +
			"has a space")
	}
	if c.NArg() == 1 {
		if request.Wanted, err = readGaps(c.Args().First()); err != nil {
			return err
		}
	}
	var result api.Replayed
	if err := r.Post(c.Context, "replay", r.query, request, &result); err != nil {
		return err
	}
	return present(c, result, func(s *screen, result api.Replayed) error {
		return printReplayed(s, result, request.DryRun)
	})
}

func readGaps(path string) ([]api.Gap, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	gaps, err := api.ReadGaps(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return gaps, nil
}

func printReplayed(s *screen, r api.Replayed, dryRun bool) error {
	if !r.From.IsZero() {
		s.line("From %s up to %s.", r.From.Format(time.RFC3339), r.To.Format(time.RFC3339))
	}
	s.line("%s %d reports to %s, in the %s form.", map[bool]string{true: "Would send", false: "Sent"}[dryRun], r.Sent,
		r.Queue, r.Form)
	if r.OtherCentres > 0 {
		s.line("Left out %d that belong to other centres.", r.OtherCentres)
	}
	if r.TooLarge > 0 {
		s.line("Left out %d files of over 15 MiB. "+
			"Only a subscription with --large, or an uplink of bundles, takes them.", r.TooLarge)
	}
	if r.PiecesGone > 0 {
		s.line("Left out %d large files whose pieces are no longer held; pieces_size says how many are.", r.PiecesGone)
	}
	if r.Unreadable > 0 {
		s.line("Left out %d damaged entries of the journal; the server's log names them.", r.Unreadable)
	}
	if !r.HeldSince.IsZero() {
		s.line("What arrived before %s is no longer held.", r.HeldSince.Format(time.RFC3339))
	}
	if len(r.NotHeld) > 0 {
		s.line("%d are not held here; their stations may have them, for station-client resend:", len(r.NotHeld))
		printGaps(s, r.NotHeld)
	}
	return nil
}
