// Command station-client sends a station's observation files to its provincial centre.
package main

import (
	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/program/command"
)

const program = "station-client"

func main() {
	command.Main(&cli.App{
		Name:  program,
		Usage: "send a station's observation files to its provincial centre",
		Commands: []*cli.Command{
			initCommand(), checkCommand(), runCommand(), serviceCommand(), statusCommand(),
			sendCommand(), resendCommand(), inspectCommand(), sqlCommand(),
		},
	})
}
