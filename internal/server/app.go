package server

import (
	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/program/service"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/topology"
)

// Verbs returns the verbs of a tier's server.
func Verbs(tier topology.Tier) []*cli.Command {
	return []*cli.Command{
		initCommand(tier),
		runCommand(tier),
		checkCommand(tier),
		serviceCommand(tier),
	}
}

// flags returns a flag for each setting that the tier has.
func flags(tier topology.Tier) []cli.Flag {
	defaults := config.Defaults(tier)
	if tier == topology.National {
		return settings.Flags(&defaults.Common)
	}
	return settings.Flags(&defaults)
}

// load reads the settings that the tier has, and refuses the others.
func load(c *cli.Context, tier topology.Tier) (s config.Settings, err error) {
	s = config.Defaults(tier)
	if tier == topology.National {
		err = settings.Load(c, &s.Common)
	} else {
		err = settings.Load(c, &s)
	}
	return s, err
}

func runCommand(tier topology.Tier) *cli.Command {
	name := config.Program(tier)
	example := "--broker amqp://metrelay:password@localhost"
	if tier == topology.Province {
		example += " --centre BEFZ --uplink-broker amqp://BEFZ:password@national.example"
	}
	return &cli.Command{
		Name:  "run",
		Usage: "serve until stopped, or stand by while another server does",
		Description: "Examples:\n\n   " + name + " run --config " + name + ".toml\n   " +
			name + " run " + example,
		Flags: flags(tier),
		Action: func(c *cli.Context) error {
			s, err := load(c, tier)
			if err != nil {
				return err
			}
			service.Ready(c.Context, nil)
			return Run(c.Context, s, command.Logger(s.Log))
		},
	}
}
