package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/program/when"
)

func resendCommand() *cli.Command {
	return &cli.Command{
		Name:      "resend",
		Usage:     "send reports again, so that consumers get them again",
		ArgsUsage: "[FILE...]",
		Description: `It picks from the sent reports that the spool still keeps; ` +
			`the files need not exist any more. Times are
observation times, in UTC unless they end in BJT. ` + exitCodes + `

Examples:

   station-client resend --from "2026-03-01 06:00" --to "2026-03-01 09:00" --code A.0001.0044.R001
   station-client resend --time yesterday
   station-client resend Z_SURF_I_58847_20260301060000_O_AWS_FTM.BIN`,
		Flags: flags(append(
			deliveryFlags(),
			&cli.StringFlag{Name: "from", Usage: "observed at or after this `TIME`"},
			&cli.StringFlag{Name: "to", Usage: "observed at or before this `TIME`"},
			&cli.StringFlag{Name: "time", Usage: "observed in this minute, hour or day"},
			&cli.StringSliceFlag{
				Name:    "code",
				Aliases: []string{"type"},
				Usage:   "with this data `CODE`, or its first levels",
			},
			&cli.StringSliceFlag{Name: "station", Usage: "of this `STATION`"},
			&cli.StringSliceFlag{Name: "file", Usage: "with this file `NAME` or pattern"},
		)...),
		Action: withSettings(resend),
	}
}

func resend(c *cli.Context, s agent.Settings) error {
	from, fromErr := span(c, "from")
	to, toErr := span(c, "to")
	at, atErr := span(c, "time")
	if err := errors.Join(fromErr, toErr, atErr); err != nil {
		return err
	}
	q := agent.Query{
		Observed: when.Span{Start: cmp.Or(from.Start, at.Start), End: cmp.Or(to.End, at.End)},
		Codes:    c.StringSlice("code"), Stations: c.StringSlice("station"), Stamp: envelope.FormatStamp(time.Now()),
	}
	for _, path := range append(c.StringSlice("file"), c.Args().Slice()...) {
		q.Names = append(q.Names, filepath.Base(path))
	}
	if q.Observed == (when.Span{}) && len(q.Codes)+len(q.Stations)+len(q.Names) == 0 {
		return errors.New("say what to send again: a file's name, --time, --from, --to, --code or --station")
	}
	return deliver(c, s, func(d *delivery) error {
		receipts, err := d.client.Resend(c.Context, q)
		for _, receipt := range receipts {
			d.note(receipt.Name, receipt)
		}
		if err == nil && len(receipts) == 0 {
			return fmt.Errorf(`no sent report matches. Times are UTC, and reports are kept for %s; `+
				`"station-client send" sends an older file`, s.Keep)
		}
		return err
	})
}
