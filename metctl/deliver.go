package main

import (
	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/command"
	"github.com/metrelay/metrelay/internal/deliver"
	"github.com/metrelay/metrelay/internal/settings"
)

func deliverCommand() *cli.Command {
	const example = "   metctl deliver --broker amqp://user:password@localhost --queue Q.OBS.TO.MICAPS "
	return &cli.Command{
		Name:      "deliver",
		Usage:     "take a queue's reports to a folder, a command or another broker, until stopped",
		ArgsUsage: "[-- COMMAND [ARGUMENT...]]",
		Description: "A command gets the body on standard input and the headers as REPORT_TYPE, REPORT_FILENAME and so on.\n" +
			"It exits with 0 once it has stored the report, or with 65 to reject it. Examples:\n\n" +
			example + "--folder /data/in\n" + example + "-- /opt/load.sh\n" +
			example + "--to-broker amqp://user:password@other --to-exchange X.OBS",
		Flags:  settings.Flags(new(deliver.Defaults())),
		Action: runDeliver,
	}
}

func runDeliver(c *cli.Context) error {
	s := deliver.Defaults()
	if err := settings.Load(c, &s); err != nil {
		return err
	}
	if c.NArg() > 0 {
		s.Command = c.Args().Slice()
	}
	job, err := s.Job(c.App.Writer, command.Logger(s.Log))
	if err != nil {
		return err
	}
	return job.Run(c.Context)
}
