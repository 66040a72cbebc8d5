package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/program/command"
)

func upFlags() []cli.Flag {
	return []cli.Flag{
		&cli.IntFlag{
			Name:        "nodes",
			DefaultText: "one node, no HAProxy",
			Usage:       "a cluster of `N`, 1 to 8, behind HAProxy in each tier",
		},
		&cli.StringFlag{Name: "link", Usage: "the uplink's bottleneck and round trip, as in `2mbit,40ms`"},
		&cli.StringFlag{Name: "uplink", Value: "relay", Usage: "what carries reports up: relay or shovel"},
		command.JSONFlag(),
	}
}

func upCommand() *cli.Command {
	return &cli.Command{
		Name:      "up",
		Usage:     "start both tiers on loopback, and print their addresses once they are ready",
		UsageText: "scripts/lab up --link 2mbit,40ms --json",
		Flags:     upFlags(),
		Action:    up,
	}
}

// up leaves the lab to a second process, which answers once on its standard output and then stays.
func up(c *cli.Context) error {
	if _, err := readOptions(c); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	keeper := exec.CommandContext(c.Context, self, append([]string{"serve"}, os.Args[2:]...)...)
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := keeper.StdoutPipe()
	if err != nil {
		return err
	}
	if err := keeper.Start(); err != nil {
		return err
	}
	var a answer
	if err := json.NewDecoder(pipe).Decode(&a); err != nil {
		return fmt.Errorf("the lab ended before it was ready: %w", errors.Join(c.Err(), keeper.Wait()))
	}
	if a.Error != "" {
		return errors.New(a.Error)
	}
	return show(c, addresses{a.Lab})
}

type answer struct {
	Lab   *lab.Lab
	Error string
}

type addresses struct{ *lab.Lab }

func (a addresses) Print(out io.Writer) {
	const tier = "%s\n  amqp        %s\n  management  %s\n  http        %s\n"
	fmt.Fprintf(out, tier, "province "+lab.Centre, a.Province.AMQP, a.Province.Management, a.Province.HTTP)
	fmt.Fprintf(out, tier, "national", a.National.AMQP, a.National.Management, a.National.HTTP)
	fmt.Fprintln(out, "scripts/lab down stops it and discards its data.")
}

func readOptions(c *cli.Context) (o lab.Options, err error) {
	switch nodes, uplink := c.Int("nodes"), c.String("uplink"); {
	case c.Args().Present():
		return o, fmt.Errorf("up takes flags only, not %q", c.Args().First())
	case c.IsSet("nodes") && (nodes < 1 || nodes > lab.MaxNodes):
		return o, fmt.Errorf("--nodes must be from 1 to %d, not %d", lab.MaxNodes, nodes)
	case uplink != "relay" && uplink != "shovel":
		return o, fmt.Errorf("--uplink must be relay or shovel, not %q", uplink)
	}
	o.Shovel = c.String("uplink") == "shovel"
	if c.IsSet("link") {
		o.Link = &lab.Shape{}
		*o.Link, err = lab.ParseShape(c.String("link"))
	}
	return o, err
}
