package server

import (
	"cmp"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/program/service"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/topology"
)

func serviceCommand(tier topology.Tier) *cli.Command {
	name := config.Program(tier)
	return service.Command(service.Spec{
		Name:        name,
		Description: "metrelay " + name,
		Verb:        name + " service",
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name:      "config",
				Usage:     "the settings `FILE` that init wrote",
				Value:     service.ConfigPath(name),
				TakesFile: true,
			},
		},
		Plan: func(c *cli.Context) (service.Plan, error) { return servicePlan(name, c.String("config")) },
	})
}

func servicePlan(name, path string) (plan service.Plan, err error) {
	var s config.Settings
	if err := settings.ReadFile(path, &s); err != nil {
		return plan, err
	}
	if plan.Config, err = filepath.Abs(path); err != nil {
		return plan, err
	}
	if s.Log != "" {
		plan.Write = []string{filepath.Dir(s.Log)}
	}
	plan.State, err = filepath.Abs(cmp.Or(s.State, service.StateDir(name)))
	plan.Args = []string{"run", "--config", plan.Config, "--state", plan.State}
	return plan, err
}
