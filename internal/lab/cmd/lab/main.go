// Command lab is the logic behind the files in scripts/.
package main

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/program/command"
)

func main() {
	command.Main(&cli.App{
		Name:     "lab",
		HelpName: "scripts/lab",
		Usage:    "run both tiers of metrelay on this machine",
		Commands: []*cli.Command{
			upCommand(),
			downCommand(),
			serveCommand(),
			brokersCommand(),
			stationsCommand(),
			demoCommand(),
			benchCommand(),
			benchInNamespaceCommand(),
			chaosCommand(),
		},
	})
}

// show prints a result for people or, with --json, for programs.
func show[T interface{ Print(io.Writer) }](c *cli.Context, result T) error {
	if c.Bool("json") {
		return command.PrintJSON(c, result)
	}
	result.Print(c.App.Writer)
	return nil
}
