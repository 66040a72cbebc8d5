package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/metrelay/metrelay/internal/program/command"
)

func unsubscribeCommand() *cli.Command {
	return &cli.Command{
		Name:      "unsubscribe",
		Usage:     "remove a subscription, and its queue if that was made for it",
		ArgsUsage: "NAME",
		Description: "It asks first if reports would be lost. Example:\n\n" +
			"   metctl unsubscribe --broker amqp://admin:password@localhost FLOOD",
		Flags: targetFlags(
			&cli.BoolFlag{
				Name:               "yes",
				Aliases:            []string{"y"},
				Usage:              "discard what it still holds, without asking",
				DisableDefaultText: true,
			},
			command.JSONFlag(),
		),
		Action: unsubscribe,
	}
}

func unsubscribe(c *cli.Context) error {
	if c.NArg() != 1 {
		return cli.Exit("give one NAME; metctl subscriptions lists them", 2)
	}
	office, err := loadOffice(c)
	if err != nil {
		return err
	}
	outcome, err := office.Unsubscribe(c.Context, c.Args().First(), func(loss string) error {
		if c.Bool("yes") || term.IsTerminal(int(os.Stdin.Fd())) && agrees(c, loss+". Discard them?") {
			return nil
		}
		return fmt.Errorf("%s; nothing was removed. To discard them, add --yes", loss)
	})
	if err != nil {
		return err
	}
	return printOutcome(c, outcome, outcome.Name+" is removed")
}

func agrees(c *cli.Context, question string) bool {
	fmt.Fprint(c.App.ErrWriter, question, " [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
