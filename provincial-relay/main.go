// Command provincial-relay carries a province's reports to the national centre and to its own subscribers.
package main

import (
	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/server"
	"github.com/metrelay/metrelay/topology"
)

func main() {
	command.Main(&cli.App{
		Name:     config.Program(topology.Province),
		Usage:    "carries a province's reports to the national centre and to its own subscribers",
		Commands: server.Verbs(topology.Province),
	})
}
