package main

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/program/command"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "say whether reports are leaving, and what waits",
		Description: `The exit code is 0 when the agent is running and connected, 1 when it has a problem, ` +
			`and 3 when it is
not running.

Example:

   station-client status`,
		Flags: flags(command.JSONFlag()),
		Action: withSettings(func(c *cli.Context, s agent.Settings) error {
			status, err := agent.ReadStatus(s)
			if err != nil {
				return err
			}
			if !c.Bool("json") {
				printStatus(c.App.Writer, status)
			} else if err := command.PrintJSON(c, status); err != nil {
				return err
			}
			switch {
			case !status.Running:
				return cli.Exit("", 3)
			case !status.Connected || len(status.Problems) > 0:
				return cli.Exit("", 1)
			}
			return nil
		}),
	}
}

func printStatus(w io.Writer, s agent.Status) {
	say := func(format string, args ...any) { fmt.Fprintln(w, command.Printable(fmt.Sprintf(format, args...))) }
	at := func(t time.Time) string { return t.Format("2006-01-02 15:04:05 UTC") + ", " + humanize.Time(t) }
	switch {
	case !s.Running:
		say(`The agent is not running, so no files are being sent. Start it with "station-client service start".`)
	case s.Connected:
		say("The agent is running and connected, sending %s.", s.Route)
	default:
		say(`The agent is running but not connected. It keeps the reports and keeps trying; ` +
			`"station-client check" finds the cause.`)
	}
	if s.LastSent.IsZero() {
		say("Last sent: nothing yet")
	} else {
		say("Last sent: %s (%s)", s.LastFile, at(s.LastSent))
	}
	if s.Waiting == 0 {
		say("Waiting:   none")
	} else {
		say("Waiting:   %d, %s in all (the oldest since %s)", s.Waiting, humanize.IBytes(uint64(s.WaitingBytes)),
			at(s.Oldest))
	}
	for _, file := range s.Large {
		say("  %s", describeTransfer(file))
	}
	if s.Running {
		say("Held:      %d", s.Held)
	}
	for _, held := range s.HeldFiles {
		say("  %s: %s", held.Path, held.Reason)
	}
	if s.Left > 0 {
		say(`Left:      %d files that were old at the first start; "station-client send FOLDER" sends them`, s.Left)
	}
	for _, problem := range s.Problems {
		say("Problem:   %s", problem)
	}
}

func describeTransfer(t envelope.Transfer) string {
	return fmt.Sprintf("%s: %d%% of %s", t.FileName, 100*t.Sent/t.Size, humanize.IBytes(uint64(t.Size)))
}
