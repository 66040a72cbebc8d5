package main

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/centre/uplink"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/rabbit/record"
)

func uplinkCommand() *cli.Command {
	verb := func(name, usage string, paused bool) *cli.Command {
		return &cli.Command{
			Name:        name,
			Usage:       usage,
			Description: "Example:\n\n   metctl uplink " + name + " --config provincial-relay.toml",
			Flags:       targetFlags(command.JSONFlag()),
			Action:      func(c *cli.Context) error { return setPaused(c, paused) },
		}
	}
	return &cli.Command{
		Name:  "uplink",
		Usage: "pause or resume a province's uplink",
		Description: "A pause outlives restarts and failover. Example:\n\n" +
			"   metctl uplink pause --config provincial-relay.toml",
		Subcommands: []*cli.Command{
			verb("pause", "keep reports in the province, as during work on the link", true),
			verb("resume", "send again: new reports first, and beside them what has waited", false),
		},
	}
}

func setPaused(c *cli.Context, paused bool) error {
	t, err := loadTarget(c)
	if err != nil {
		return err
	}
	store, err := t.store()
	if err != nil {
		return err
	}
	state := "paused"
	if paused {
		err = record.Save(store, uplink.PauseKind, uplink.PauseName, uplink.Pause{Since: time.Now().UTC()})
	} else {
		state, err = "resumed", store.Delete(uplink.PauseKind, uplink.PauseName)
	}
	if err != nil {
		return err
	}
	servers, err := store.Announce(c.Context, store.Endpoint)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return command.PrintJSON(c, struct {
			Topic   string `json:"topic"`
			Paused  bool   `json:"paused"`
			Servers int    `json:"servers"`
		}{t.topic.Name, paused, servers})
	}
	_, err = fmt.Fprintf(c.App.Writer, "the uplink of %s is %s; running servers told: %d\n",
		t.topic.Name, state, servers)
	return err
}
