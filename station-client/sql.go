package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/agent/outbox"
)

func sqlCommand() *cli.Command {
	return &cli.Command{
		Name:        "sql",
		Usage:       "print the SQL that makes an outbox in PostgreSQL",
		Description: "Example:\n\n   station-client sql | psql observations",
		Action: func(c *cli.Context) error {
			_, err := fmt.Fprint(c.App.Writer, outbox.SQL)
			return err
		},
	}
}
