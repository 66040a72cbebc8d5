package main

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/centre/journal"
)

func traceCommand() *cli.Command {
	return &cli.Command{
		Name:      "trace",
		Usage:     "show a report's headers and what happened to it",
		ArgsUsage: "UUID | FILE-NAME | STATION TIME",
		Description: "It exits with 1 if it finds none. Examples:\n\n" +
			"   metctl trace --server http://localhost:8640 58847 2027-01-02 08:00\n" +
			"   metctl trace --server http://localhost:8640 --save copy.bin " +
			"Z_SURF_I_58847_20270102080000_O_AWS_FTM.BIN",
		Flags: remoteFlags(zoneFlag(),
			&cli.StringFlag{Name: "save", Usage: "write the newest report's body to this `FILE`", TakesFile: true}),
		Action: func(c *cli.Context) error {
			r, err := loadRemote(c, "zone")
			if err != nil {
				return err
			}
			r.query.Set("id", strings.Join(c.Args().Slice(), " "))
			return show(c, r, "trace", func(s *screen, trace api.Trace) error {
				if err := printTrace(s, trace); err != nil || !c.IsSet("save") {
					return err
				}
				return saveNewest(c, r, trace)
			})
		},
	}
}

func printTrace(s *screen, trace api.Trace) error {
	for _, t := range trace.Reports {
		var size string
		if t.Size > 0 { // The journal has no body for a report that was only refused or repeated.
			size = fmt.Sprintf(", %d bytes", t.Size)
		}
		s.line("%s%s, topic %s, key %s", t.Header.FileName, size, t.Topic, t.Key)
		for _, name := range envelope.HeaderNames() {
			if value := *t.Header.Field(name); value != "" {
				s.row("", name, value)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(t.Extra)) {
			s.row("", name, t.Extra[name])
		}
		for _, e := range t.Events {
			s.row("", e.Kind, strings.TrimSpace(e.Time.Format("2006-01-02T15:04:05.000Z ")+e.Reason))
		}
		s.row()
	}
	if trace.Older > 0 {
		s.line("%d older entries were not read: give a UUID or a minute.", trace.Older)
	}
	switch {
	case len(trace.Reports) > 0:
		return nil
	case trace.Gone > 0:
		return errors.New("it passed here, but the journal no longer holds it")
	}
	return errors.New("no such report has passed here; metctl missing gives the likely cause")
}

func saveNewest(c *cli.Context, r remote, trace api.Trace) error {
	for _, t := range slices.Backward(trace.Reports) {
		for _, e := range t.Events {
			if e.Kind == string(journal.Delivered) {
				r.query = url.Values{"topic": {t.Topic}, "entry": {fmt.Sprint(e.Offset)}, "uuid": {t.Header.UUID}}
				return r.save(c, "report", c.String("save"))
			}
		}
	}
	return errors.New("the journal holds no body: the report was a repeat, or is in quarantine")
}
