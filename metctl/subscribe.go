package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/admin/subscription"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/program/when"
	"github.com/metrelay/metrelay/topology"
)

func subscribeCommand() *cli.Command {
	on := func(name, usage string) cli.Flag {
		return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
	}
	return &cli.Command{
		Name:      "subscribe",
		Usage:     "give a consumer the reports that match a filter, or change what it gets",
		ArgsUsage: "NAME",
		Description: "It makes the queue Q.OBS.TO.NAME. For a subscription that exists, " +
			"it changes only what the flags name.\nExamples:\n\n" +
			"   metctl subscribe --broker amqp://admin:password@localhost --filter 'IIIII in [\"58847\", " +
			"\"58846\"]' FLOOD\n" +
			"   metctl subscribe --config provincial-relay.toml --remote --filter 'CCCC == \"BEHZ\"' NEIGHBOUR",
		Flags: targetFlags(
			&cli.StringFlag{
				Name:        "filter",
				Usage:       "the reports wanted, as an `EXPR` over their headers",
				DefaultText: "all",
			},
			&cli.StringFlag{Name: "queue", Usage: "feed this `QUEUE`, which exists"},
			&cli.StringFlag{Name: "exchange", Usage: "feed this `EXCHANGE`, which exists, under each report's own key"},
			&cli.StringFlag{
				Name:        "form",
				Usage:       "the body's `FORM`: raw, cts2 for CIMISS consumers, or batch for many reports at once",
				DefaultText: "raw",
			},
			&cli.StringFlag{
				Name:        "max-age",
				Usage:       "best effort: drop a report that has waited for this `DURATION`",
				DefaultText: "never",
			},
			&cli.IntFlag{
				Name:        "max-length",
				Usage:       "best effort: drop the oldest report when over `N` wait",
				DefaultText: "never",
			},
			on("large", "with --form batch: take files of over 15 MiB too, in pieces"),
			on("urgent-first", "let urgent reports pass those that wait in the queue"),
			&cli.StringFlag{
				Name:  "deadline",
				Usage: "show the share of reports queued within this `DURATION` of their SendTime",
			},
			&cli.StringFlag{
				Name:  "from",
				Usage: "start with the journal's reports since this `TIME`, such as 2h or \"2027-01-02 08:00\"",
			},
			on("remote", "in a province: take matching reports from other provinces too"),
			on("province", "at the national centre: let the province NAME ask for what the filter matches"),
			on("forget-skipped", "do without the reports that it has skipped, and so end that alarm"),
			on("dry-run", "change nothing, and show what the last hour would have matched"),
			stationsFlag(),
			command.JSONFlag(),
		),
		Action: subscribe,
	}
}

func subscribe(c *cli.Context) error {
	if c.NArg() != 1 {
		return cli.Exit("give one NAME, and put the filter in quotes; see metctl subscribe --help", 2)
	}
	office, err := loadOffice(c)
	if err != nil {
		return err
	}
	if c.Bool("forget-skipped") {
		return forgetSkipped(c, office, c.Args().First())
	}
	s, err := office.Draft(c.Args().First())
	if err == nil {
		err = applyFlags(c, &s)
	}
	if err != nil {
		return err
	}
	if c.Bool("dry-run") {
		return dryRun(c, office, s)
	}
	list, err := loadStations(c)
	if err != nil {
		return err
	}
	outcome, err := office.Subscribe(c.Context, s, list.Columns())
	if err != nil {
		return err
	}
	return printOutcome(c, outcome,
		fmt.Sprintf("%s: %s gets %s", s.Name, cmp.Or(outcome.Queue, outcome.Exchange), describeFilter(s)))
}

func forgetSkipped(c *cli.Context, office subscription.Office, name string) error {
	skipped, err := office.ForgetSkipped(c.Context, name)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return command.PrintJSON(c, skipped)
	}
	lacking := fmt.Sprintf("the %d reports that it skipped", skipped.Count)
	if skipped.Count == 0 {
		lacking = "the past reports that it lacks"
	}
	_, err = fmt.Fprintf(c.App.Writer, "%s does without %s\n", name, lacking)
	return err
}

func describeFilter(s topology.Subscription) string {
	what := "every report"
	if s.Filter != "" {
		what = "the reports where " + s.Filter
	}
	if s.Province {
		return "what it asks for of " + what
	}
	return what
}

func applyFlags(c *cli.Context, s *topology.Subscription) error {
	duration := func(into *settings.Duration) func(string) error {
		return func(flag string) error { return into.UnmarshalText([]byte(c.String(flag))) }
	}
	for flag, set := range map[string]func(flag string) error{
		"filter": setTo(&s.Filter, c.String), "queue": setTo(&s.Queue, c.String),
		"exchange": setTo(&s.Exchange, c.String),
		"max-age":  duration(&s.MaxAge), "max-length": setTo(&s.MaxLength, c.Int), "deadline": duration(&s.Deadline),
		"urgent-first": setTo(&s.UrgentFirst, c.Bool), "remote": setTo(&s.Remote, c.Bool),
		"province": setTo(&s.Province, c.Bool), "large": setTo(&s.Large, c.Bool),
		"form": func(flag string) error {
			form, err := envelope.ParseForm(c.String(flag))
			s.Form = string(form)
			return err
		},
		"from": func(flag string) error {
			span, err := when.Parse(c.String(flag), time.Now().UTC())
			s.From = span.Start
			return err
		},
	} {
		if !c.IsSet(flag) {
			continue
		}
		if err := set(flag); err != nil {
			return fmt.Errorf("--%s: %w", flag, err)
		}
	}
	return nil
}

func setTo[T any](into *T, read func(flag string) T) func(string) error {
	return func(flag string) error {
		*into = read(flag)
		return nil
	}
}

func dryRun(c *cli.Context, office subscription.Office, s topology.Subscription) error {
	list, err := stationsFor(c, s.Filter)
	if err != nil {
		return err
	}
	outcome, _, err := office.Plan(c.Context, s, list.Columns())
	if err != nil {
		return err
	}
	s.Province = false // Show all that it could ask for.
	tried := []subscription.Status{{Subscription: s}}
	survey, err := surveyOf(c, office, time.Now().Add(-time.Hour), tried, list)
	if err != nil {
		return err
	}
	survey.Annotate(tried)
	tally := tried[0].Recent
	if c.Bool("json") {
		return command.PrintJSON(c, struct {
			subscription.Outcome
			Seen        int                 `json:"seen"`
			Stationless int                 `json:"stationless"`
			Matched     *subscription.Tally `json:"matched"`
		}{outcome, survey.Reports, survey.Stationless, tally})
	}
	text := fmt.Sprintf("Nothing was changed. In the last hour %s would have had %d of %d reports (%d bytes); "+
		"%d carried no station.", s.Name, tally.Reports, survey.Reports, tally.Bytes, survey.Stationless)
	for _, name := range tally.Examples {
		text += "\n  " + command.Printable(name)
	}
	return printOutcome(c, outcome, text)
}

func printOutcome(c *cli.Context, outcome subscription.Outcome, text string) error {
	if c.Bool("json") {
		return command.PrintJSON(c, outcome)
	}
	for _, note := range outcome.Notes {
		text += "\nnote: " + note
	}
	_, err := fmt.Fprintln(c.App.Writer, text)
	return err
}
