package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/lab"
)

func brokersCommand() *cli.Command {
	return &cli.Command{
		Name:      "brokers",
		Usage:     "run a command with a broker of each version named in its environment, for tests to share",
		UsageText: "scripts/lab brokers -- go test ./internal/rabbit/broker\nscripts/lab brokers -- bash",
		Action:    withBrokers,
	}
}

func withBrokers(c *cli.Context) error {
	if !c.Args().Present() {
		return errors.New("name a command to run, as in: scripts/lab brokers -- go test ./internal/rabbit/broker")
	}
	dir, err := lab.Scratch()
	if err != nil {
		return err
	}
	versions := lab.Installed()
	variables := make([]string, len(versions))
	var starting errgroup.Group
	for i, v := range versions {
		starting.Go(func() error {
			broker, err := lab.StartCluster(filepath.Join(dir, string(v)), lab.ClusterOptions{Version: v})
			if err == nil {
				variables[i] = fmt.Sprintf("%s=%s,%s", v.Variable(), broker.AMQP, broker.Management)
			}
			return err
		})
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	// The brokers end with this process.
	cmd := exec.CommandContext(c.Context, c.Args().First(), c.Args().Tail()...)
	cmd.Env = append(os.Environ(), variables...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}
