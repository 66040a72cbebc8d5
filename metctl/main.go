// Command metctl is the tool of metrelay's operators and consumers.
package main

import (
	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/program/command"
)

func main() {
	command.Main(&cli.App{
		Name:  "metctl",
		Usage: "set up, watch and mend the relay of weather observations",
		Commands: []*cli.Command{
			topologyCommand(),
			enrolCommand(),
			revokeCommand(),
			uplinkCommand(),
			statusCommand(),
			missingCommand(),
			traceCommand(),
			replayCommand(),
			ratesCommand(),
			stationsCommand(),
			tailCommand(),
			quarantineCommand(),
			subscribeCommand(),
			unsubscribeCommand(),
			subscriptionsCommand(),
			deliverCommand(),
		},
	})
}
