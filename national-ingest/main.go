// Command national-ingest takes the provinces' reports and passes them to the national subscribers.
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
		Name:     config.Program(topology.National),
		Usage:    "takes the provinces' reports and passes them to the national subscribers",
		Commands: server.Verbs(topology.National),
	})
}
