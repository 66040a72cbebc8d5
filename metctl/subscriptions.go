package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/admin/subscription"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/program/when"
)

func subscriptionsCommand() *cli.Command {
	return &cli.Command{
		Name:  "subscriptions",
		Usage: "list the subscriptions, or what there is to subscribe to",
		Description: "Examples:\n\n   metctl subscriptions --broker amqp://admin:password@localhost\n" +
			"   metctl subscriptions --config national-ingest.toml --published --since 10m",
		Flags: targetFlags(
			&cli.BoolFlag{
				Name:               "published",
				Usage:              "list the topics, codes, senders and rates that are being published",
				DisableDefaultText: true,
			},
			&cli.StringFlag{Name: "since", Usage: "count rates and deadlines from this `TIME` on", Value: "1h"},
			stationsFlag(),
			command.JSONFlag(),
		),
		Action: func(c *cli.Context) error {
			since, err := when.Parse(c.String("since"), time.Now().UTC())
			if err != nil {
				return err
			}
			if c.Bool("published") {
				return listPublished(c, since.Start)
			}
			return listSubscriptions(c, since.Start)
		},
	}
}

func listSubscriptions(c *cli.Context, since time.Time) error {
	office, err := loadOffice(c)
	if err != nil {
		return err
	}
	list, err := office.List(c.Context)
	if err == nil {
		err = office.CountPassedOver(c.Context, list)
	}
	if err != nil {
		return err
	}
	// Only a deadline is worth reading the journal for.
	timed := slices.DeleteFunc(slices.Clone(list), func(s subscription.Status) bool { return s.Deadline == 0 })
	if len(timed) > 0 {
		stations, err := loadStations(c)
		if err != nil {
			return err
		}
		survey, err := surveyOf(c, office, since, timed, stations)
		if err != nil {
			return err
		}
		survey.Annotate(list)
	}
	if c.Bool("json") {
		return command.PrintJSON(c, list)
	}
	table := tabwriter.NewWriter(c.App.Writer, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tTO\tWAITING\tCONSUMERS\tSERVICE\tFILTER")
	for _, s := range list {
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\t%.200s\n", s.Name, cmp.Or(s.Queue, s.Exchange), s.Waiting, s.Consumers,
			describeService(s), command.Printable(cmp.Or(strings.Join(strings.Fields(s.Filter), " "), "(all)")))
	}
	return table.Flush()
}

func describeService(s subscription.Status) string {
	parts := []string{s.Form}
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(!s.BestEffort(), "reliable")
	add(s.MaxAge > 0, "at most %s old", s.MaxAge)
	add(s.MaxLength > 0, "at most %d waiting", s.MaxLength)
	add(s.UrgentFirst, "urgent first")
	add(s.Large, "large files too")
	add(s.Deadline > 0, "deadline %s", s.Deadline)
	if t := s.Recent; t != nil && t.Reports > 0 {
		add(true, "met by %d of %d (%.1f%%)", t.InTime, t.Reports, float64(1000*t.InTime/t.Reports)/10)
	}
	add(s.Remote && s.National != nil, "remote")
	add(s.Remote && s.National == nil, "remote but NOT ANSWERED by the national centre")
	add(s.Province, "province (filters asked for: %d)", len(s.Wishes))
	add(s.QueueMissing, "QUEUE MISSING")
	add(s.QueueDown, "QUEUE DOWN")
	if s.Skipped != nil {
		add(true, "SKIPPED %d since %s", s.Skipped.Count, s.Skipped.From.Format(time.RFC3339))
	}
	if c := s.PassedOver; c != nil {
		add(true, "NOT GIVEN %d large files since %s (they need a subscription with --form batch --large)",
			c.Files, c.Since.Format(time.RFC3339))
	}
	add(!s.BehindSince.IsZero(), "BEHIND since %s", s.BehindSince.Format(time.RFC3339))
	return strings.Join(parts, ", ")
}

func listPublished(c *cli.Context, since time.Time) error {
	offices, err := loadOffices(c)
	if err != nil {
		return err
	}
	surveys := make([]*subscription.Survey, len(offices))
	for i, office := range offices {
		if surveys[i], err = surveyOf(c, office, since, nil, nil); err != nil {
			return err
		}
	}
	if c.Bool("json") {
		return command.PrintJSON(c, surveys)
	}
	return printPublished(c.App.Writer, surveys)
}

func printPublished(out io.Writer, surveys []*subscription.Survey) error {
	few := func(names []string) string {
		text := command.Printable(strings.Join(names[:min(len(names), 3)], " "))
		if len(names) > 3 {
			text += fmt.Sprintf(" and %d more", len(names)-3)
		}
		return text
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TOPIC\tCODE\tREPORTS\tA MINUTE\tBYTES\tLAST\tCENTRES\tSENDERS")
	for _, survey := range surveys {
		for _, p := range survey.Codes {
			fmt.Fprintf(table, "%s\t%s\t%d\t%.1f\t%d\t%s\t%s\t%s\n", survey.Topic, p.Code, p.Reports, p.PerMinute,
				p.Bytes, p.Last.Format(time.RFC3339), few(p.Centres), few(p.Senders))
		}
	}
	return table.Flush()
}
