package main

import (
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/program/service"
	"github.com/metrelay/metrelay/internal/program/settings"
)

func serviceCommand() *cli.Command {
	return service.Command(service.Spec{
		Name: program, Verb: program + " service", Description: "metrelay station agent",
		Flags: []cli.Flag{service.ConfigFlag(program)},
		Plan: func(c *cli.Context) (service.Plan, error) {
			path, err := filepath.Abs(c.String("config"))
			if err != nil {
				return service.Plan{}, err
			}
			s := agent.Defaults(service.StateDir(program))
			if err := settings.ReadFile(path, &s); err != nil {
				return service.Plan{}, fmt.Errorf(`%w; "station-client init" writes them`, err)
			}
			if err := s.Normalise(); err != nil {
				return service.Plan{}, err
			}
			plan := service.Plan{
				Args:    []string{"run", "--config", path, "--state", s.State},
				Config:  path,
				State:   s.State,
				ReadAll: true,
			}
			if s.Delete || s.MoveTo != "" {
				plan.Write = append(s.Watch, s.MoveTo)
			}
			return plan, s.Validate()
		},
	})
}
