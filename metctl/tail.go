package main

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/program/when"
	"github.com/metrelay/metrelay/internal/report/match"
)

func tailCommand() *cli.Command {
	return &cli.Command{
		Name:  "tail",
		Usage: "watch reports pass, without taking any from a consumer",
		Description: "It reads the journal, so it shows what the tier's server has dispatched. Examples:\n\n" +
			"   metctl tail --broker amqp://user:password@localhost\n" +
			"   metctl tail --config national-ingest.toml --since 10m --filter 'IIIII == \"58847\"'",
		Flags: targetFlags(
			&cli.StringFlag{Name: "filter", Usage: "show only the reports that match `EXPR`"},
			&cli.StringFlag{Name: "since", Usage: "start at a past `TIME`, such as 10m or 2027-01-02T08:00Z"},
			&cli.IntFlag{Name: "count", Aliases: []string{"n"}, Usage: "stop after `N` reports", DefaultText: "never"},
			stationsFlag(), command.JSONFlag(),
		),
		Action: tail,
	}
}

func tail(c *cli.Context) error {
	t, err := loadTarget(c)
	if err != nil {
		return err
	}
	filter, err := match.Parse(c.String("filter"))
	if err != nil {
		return err
	}
	list, err := stationsFor(c, filter.String())
	if err != nil {
		return err
	}
	start, since := journal.Now(), time.Time{}
	if c.IsSet("since") {
		span, err := when.Parse(c.String("since"), time.Now().UTC())
		if err != nil {
			return err
		}
		start, since = journal.AtTime(span.Start), span.Start
	}
	endpoint, err := t.endpoint()
	if err != nil {
		return err
	}
	reader, err := journal.Journal{Endpoint: endpoint, Stream: t.names().Journal}.Read(c.Context, start)
	if err != nil {
		return err
	}
	defer reader.Close()
	fmt.Fprintf(c.App.ErrWriter, "watching %s\n", t.names().Journal)

	shown := 0
	show := func(e *journal.Entry) (done bool, err error) {
		reports, sizes, err := e.Headers()
		if err != nil {
			return false, err
		}
		for i, r := range reports {
			if !filter.Matches(r, list.Attribute) {
				continue
			}
			if err := showPassing(c, e.Time, r, sizes[i]); err != nil {
				return false, err
			}
			shown++
			if shown == c.Int("count") {
				return true, nil
			}
		}
		return false, nil
	}
	return followDelivered(c, reader, since, show)
}

// followDelivered calls show for each delivery from since on, until show is done or the command is interrupted.
func followDelivered(
	c *cli.Context, reader *journal.Reader, since time.Time, show func(*journal.Entry) (done bool, err error),
) error {
	for {
		entries, err := reader.Next(c.Context)
		if c.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		for _, e := range entries {
			if !e.Kind.Passed() || e.Time.Before(since) {
				continue
			}
			if done, err := show(e); done || err != nil {
				return err
			}
		}
	}
}

func showPassing(c *cli.Context, at time.Time, r *envelope.Report, size int64) error {
	if c.Bool("json") {
		return command.PrintJSON(c, struct {
			envelope.Header
			Key  string `json:"key"`
			Size int64  `json:"size"`
		}{r.Header, r.Key, size})
	}
	_, err := fmt.Fprintln(c.App.Writer, command.Printable(fmt.Sprintf("%s  %s %-6s %s %s %-3s %7d B  %s",
		at.Format("15:04:05.000"), r.Centre, r.Source(), r.Code, r.OTime, r.BBB, size, r.FileName)))
	return err
}
