package server

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"reflect"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/admin/enrol"
	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/topology"
)

func initCommand(tier topology.Tier) *cli.Command {
	name := config.Program(tier)
	example := name + " init --broker amqp://admin:password@localhost"
	if tier == topology.Province {
		example = name + " init --config BEFZ.toml --broker amqp://admin:password@localhost"
	}
	return &cli.Command{
		Name:  "init",
		Usage: "create the topology on the broker, and save the settings",
		Description: "The settings are those of --config (by default " + name + ".toml) if it exists, and the flags. " +
			"The file is written if they differ from it. It can be repeated. Example:\n\n   " + example,
		Flags: append(flags(tier), command.JSONFlag()),
		Action: func(c *cli.Context) error {
			path := cmp.Or(c.String("config"), name+".toml")
			if tier == topology.National {
				return initialise(c, tier, path, func(s *config.Settings) *config.Common { return &s.Common })
			}
			return initialise(c, tier, path, func(s *config.Settings) *config.Settings { return s })
		},
	}
}

// initialise works on the part of the settings that the tier has.
func initialise[Part any](c *cli.Context, tier topology.Tier, path string, part func(*config.Settings) *Part) error {
	s := config.Defaults(tier)
	if err := settings.ReadFile(path, part(&s)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	stored := s
	if err := settings.Override(c, part(&s)); err != nil {
		return err
	}
	if err := s.Validate(); err != nil {
		return err
	}
	api, err := s.Client()
	if err != nil {
		return err
	}
	plan, err := topology.Apply(api.Client, api.VHost, tier, s.Served())
	if err != nil {
		return err
	}
	if err := enrol.AllowPieces(api); err != nil {
		return err
	}
	if !reflect.DeepEqual(s, stored) {
		heading := fmt.Sprintf("# Settings of %s; \"%[1]s run --help\" lists them all.", config.Program(tier))
		if err := settings.WriteFile(path, heading, part(&s)); err != nil {
			return err
		}
	}
	if c.Bool("json") {
		return command.PrintJSON(c, struct {
			Settings string `json:"settings"`
			*topology.Plan
		}{path, plan})
	}
	plan.Print(c.App.Writer)
	_, err = fmt.Fprintf(c.App.Writer, "\nThe settings are in %s. Next:\n  %s check --config %[1]s\n"+
		"  %[2]s run --config %[1]s\n", path, config.Program(tier))
	return err
}
