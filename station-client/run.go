package main

import (
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/program/service"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:  "run",
		Usage: "watch folders and send what appears in them, until stopped",
		Description: `Examples:

   station-client run
   station-client run --broker amqp://58847:password@province.example --centre BEFZ --watch /data/awsnet`,
		Flags: flags(),
		Action: withSettings(func(c *cli.Context, s agent.Settings) error {
			return agent.Run(c.Context, s, command.Logger(filepath.Join(s.State, program+".log")), service.Ready)
		}),
	}
}
