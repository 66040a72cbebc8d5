package main

import (
	"cmp"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/program/command"
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:        "check",
		Usage:       "try the settings, folders, network, login and clock, and say how to mend what fails",
		Description: "It sends no report. The exit code is 1 if a check fails.\n\nExample:\n\n   station-client check",
		Flags:       flags(command.JSONFlag()),
		Action:      withSettings(check),
	}
}

func check(c *cli.Context, s agent.Settings) (failure error) {
	var findings []agent.Finding
	agent.Check(c.Context, s, func(f agent.Finding) {
		findings = append(findings, f)
		line := fmt.Sprintf("ok    %-12s %s", f.Check, f.Detail)
		if !f.OK {
			line, failure = fmt.Sprintf("FAIL  %-12s %s\n      %-12s %s",
				f.Check, f.Detail, "remedy:", f.Remedy), cli.Exit("", 1)
		}
		if !c.Bool("json") {
			fmt.Fprintln(c.App.Writer, line)
		}
	})
	if c.Bool("json") {
		return cmp.Or(command.PrintJSON(c, findings), failure)
	}
	return failure
}
