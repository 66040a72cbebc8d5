package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/admin/enrol"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/management"
)

func revokeCommand() *cli.Command {
	return &cli.Command{
		Name:      "revoke",
		ArgsUsage: "NAME...",
		Usage:     "delete enrolled accounts and end their connections",
		Description: "A consumer's queue and subscription stay. Example:\n\n" +
			"   metctl revoke 58847 --config provincial-relay.toml",
		Flags:  append(settings.Flags(&management.Access{}), command.JSONFlag()),
		Action: revoke,
	}
}

func revoke(c *cli.Context) error {
	names := slices.Compact(slices.Sorted(slices.Values(c.Args().Slice())))
	if len(names) == 0 {
		return cli.Exit("name the accounts to revoke", 2)
	}
	s, err := loadSettings(c)
	if err != nil {
		return err
	}
	api, err := s.Client()
	if err != nil {
		return err
	}
	if err := (enrol.Office{API: api}).Revoke(names); err != nil {
		return err
	}
	if c.Bool("json") {
		return command.PrintJSON(c, map[string][]string{"revoked": names})
	}
	_, err = fmt.Fprintln(c.App.Writer, "revoked", strings.Join(names, ", "))
	return err
}
