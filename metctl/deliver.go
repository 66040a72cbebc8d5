package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/deliver"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/program/service"
	"github.com/metrelay/metrelay/internal/program/settings"
)

func deliverCommand() *cli.Command {
	const example = "   metctl deliver --broker amqp://user:password@localhost --queue Q.OBS.TO.MICAPS "
	return &cli.Command{
		Name:      "deliver",
		Usage:     "take a queue's reports to a folder, a command or another broker, until stopped",
		ArgsUsage: "[-- COMMAND [ARGUMENT...]]",
		Description: "A command gets the body on standard input and the headers as REPORT_TYPE, " +
			"REPORT_FILENAME and so on.\n" +
			"It exits with 0 once it has stored the report, or with 65 to reject it. Examples:\n\n" +
			example + "--folder /data/in\n" + example + "-- /opt/load.sh\n" +
			example + "--to-broker amqp://user:password@other --to-exchange X.OBS",
		Flags:       settings.Flags(new(deliver.Defaults())),
		Action:      runDeliver,
		Subcommands: []*cli.Command{deliverServiceCommand(), unfinishedCommand()},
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
	job, err := s.Job(os.Stdout, command.Logger(s.Log))
	if err != nil {
		return err
	}
	service.Ready(c.Context, nil)
	return job.Run(c.Context)
}

func deliverServiceCommand() *cli.Command {
	const name = "metctl-deliver"
	return service.Command(service.Spec{
		Name: name, Verb: "metctl deliver service", Description: "metrelay delivery of a queue",
		Flags: []cli.Flag{service.ConfigFlag(name)},
		Plan: func(c *cli.Context) (service.Plan, error) {
			path, err := filepath.Abs(c.String("config"))
			if err != nil {
				return service.Plan{}, err
			}
			s := deliver.Defaults()
			if err := settings.ReadFile(path, &s); err != nil {
				return service.Plan{}, err
			}
			s.Rejects = cmp.Or(s.Rejects, service.StateDir(name))
			plan := service.Plan{
				Args:   []string{"deliver", "--config", path, "--rejects", s.Rejects},
				Config: path,
				State:  s.Rejects,
			}
			for _, written := range []string{s.Rejects, s.Folder, s.Log} {
				if written != "" && !filepath.IsAbs(written) {
					return plan, fmt.Errorf("%s: a service has no working folder, so give %q as a full path",
						path, written)
				}
			}
			if s.Folder != "" {
				plan.Write = append(plan.Write, s.Folder)
			}
			if s.Log != "" {
				plan.Write = append(plan.Write, filepath.Dir(s.Log))
			}
			return plan, s.Validate()
		},
	})
}
