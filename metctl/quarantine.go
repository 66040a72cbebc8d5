package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/deliver"
	"github.com/metrelay/metrelay/internal/program/command"
)

func quarantineCommand() *cli.Command {
	all := &cli.BoolFlag{Name: "all", Usage: "every message, in place of a list of IDs", DisableDefaultText: true}
	return &cli.Command{
		Name:  "quarantine",
		Usage: "list, export or retry what could not be understood or routed",
		Description: "With no verb it lists. An ID may be cut short. Example:\n\n" +
			"   metctl quarantine --broker amqp://user:password@localhost",
		Flags:  targetFlags(command.JSONFlag()),
		Action: listQuarantine,
		Subcommands: []*cli.Command{
			{
				Name:        "list",
				Usage:       "show each message with its reason",
				ArgsUsage:   "[ID...]",
				Description: "Example:\n\n   metctl quarantine list --config national-ingest.toml",
				Flags:       targetFlags(command.JSONFlag()),
				Action:      listQuarantine,
			},
			{
				Name:        "export",
				Usage:       "write each message's body and headers to a folder",
				ArgsUsage:   "[ID...]",
				Description: "Example:\n\n   metctl quarantine export --config national-ingest.toml --dir rejected",
				Flags: targetFlags(
					&cli.StringFlag{Name: "dir", Usage: "the `FOLDER` to write ID.body and ID.json to", Required: true},
					&cli.BoolFlag{
						Name:               "remove",
						Usage:              "take each out of quarantine once it is on disk",
						DisableDefaultText: true,
					},
					command.JSONFlag(),
				),
				Action: func(c *cli.Context) error {
					return visitQuarantine(c, "exported to "+c.String("dir"),
						func(item *quarantine.Item) (quarantine.Verdict, error) {
							if err := exportItem(c.String("dir"), item); err != nil || !c.Bool("remove") {
								return quarantine.Keep, err
							}
							return quarantine.Remove, nil
						})
				},
			},
			{
				Name:      "retry",
				Usage:     "give messages back to the server, once the cause is mended",
				ArgsUsage: "ID...",
				Description: "What is still malformed comes back. Example:\n\n" +
					"   metctl quarantine retry --config national-ingest.toml --all",
				Flags: targetFlags(all, command.JSONFlag()),
				Action: func(c *cli.Context) error {
					if c.Bool("all") == c.Args().Present() {
						return errors.New("give the IDs to retry, or --all")
					}
					return visitQuarantine(c, "given back", func(*quarantine.Item) (quarantine.Verdict, error) {
						return quarantine.Retry, nil
					})
				},
			},
		},
	}
}

func listQuarantine(c *cli.Context) error {
	return visitQuarantine(c, "in quarantine", func(*quarantine.Item) (quarantine.Verdict, error) {
		return quarantine.Keep, nil
	})
}

// visitQuarantine acts on the items that the arguments name, or on all, and prints them.
func visitQuarantine(c *cli.Context, outcome string, act func(*quarantine.Item) (quarantine.Verdict, error)) error {
	t, err := loadTarget(c)
	if err != nil {
		return err
	}
	endpoint, err := t.endpoint()
	if err != nil {
		return err
	}
	ids, items := c.Args().Slice(), []quarantine.Item{}
	q := quarantine.Quarantine{Queue: t.names().Quarantine, From: t.names().Intake}
	err = q.Visit(c.Context, endpoint, func(item *quarantine.Item) (quarantine.Verdict, error) {
		if len(ids) > 0 && !slices.ContainsFunc(ids, func(id string) bool { return strings.HasPrefix(item.ID, id) }) {
			return quarantine.Keep, nil
		}
		items = append(items, *item)
		items[len(items)-1].Message = amqp.Publishing{}
		return act(item)
	})
	if err != nil {
		return err
	}
	for _, id := range ids {
		if !slices.ContainsFunc(items, func(item quarantine.Item) bool { return strings.HasPrefix(item.ID, id) }) {
			err = errors.Join(err, fmt.Errorf("no message in %s has the ID %q", q.Queue, id))
		}
	}
	if c.Bool("json") {
		return errors.Join(err, command.PrintJSON(c, items))
	}
	for _, item := range items {
		fmt.Fprintf(c.App.Writer, "%s  %s  from %s  %s\n    %s\n", item.ID, item.Time.Format(time.DateTime), item.Queue,
			command.Printable(item.Key+"  "+item.Header.FileName), command.Printable(item.Reason))
	}
	fmt.Fprintf(c.App.Writer, "%d %s\n", len(items), outcome)
	return err
}

// exportItem returns once both files are on disk.
func exportItem(dir string, item *quarantine.Item) error {
	about, err := json.MarshalIndent(struct {
		*quarantine.Item
		Headers amqp.Table `json:"all_headers"`
	}{item, item.Message.Headers}, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil { // Others may not read it.
		return err
	}
	return deliver.Keep(dir, map[string][]byte{item.ID + ".body": item.Message.Body, item.ID + ".json": about})
}
