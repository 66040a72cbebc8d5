// Package service is the "service" verb: it has systemd or Windows run a program's own verb, at start-up and again
// after a failure. That verb is the same as on a console: it works until its context ends, and calls Ready.
package service

import (
	"context"
	"fmt"
	"os"
	"regexp"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/program/command"
)

// A Spec describes a program's service.
type Spec struct {
	// Name is the service's name, unless --name gives another.
	Name        string
	Description string
	// Verb is how users type this verb, such as "station-client service".
	Verb string
	// Flags are those of install, which Plan reads.
	Flags []cli.Flag
	Plan  func(*cli.Context) (Plan, error)
}

// A Plan is what to run and what it needs. Its paths are absolute.
type Plan struct {
	// Args follow the program's name. Any user can read them, so a password belongs in Config.
	Args []string
	// Config is the settings file, which is given to the service's account.
	Config string
	// State is made if it is missing, and given to that account with all that is in it.
	State string
	// Write lists other folders that the service may change, if their permissions let it.
	Write []string
	// ReadAll lets it read files whoever owns them.
	ReadAll bool
}

// An installation is a plan and what the system needs besides.
type installation struct {
	Plan
	Name, Description, Verb, Program string
}

// State is what the system says of a service.
type State string

// The states. Systems have others for starting and stopping.
const (
	Absent  State = "not installed"
	Stopped State = "stopped"
	Running State = "running"
)

var plainName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$`)

// Command returns the verb.
func Command(spec Spec) *cli.Command {
	verb := func(name, usage string, action func(c *cli.Context, name string) error, flags ...cli.Flag) *cli.Command {
		return &cli.Command{
			Name:        name,
			Usage:       usage,
			Description: fmt.Sprintf("Example:\n\n   %s %s", spec.Verb, name),
			Flags: append(flags,
				&cli.StringFlag{Name: "name", Value: spec.Name, Usage: "the service's `NAME`, to run more than one"}),
			Action: func(c *cli.Context) error {
				if !plainName.MatchString(c.String("name")) {
					return fmt.Errorf("--name %q may hold only letters, digits, and _ . -", c.String("name"))
				}
				return action(c, c.String("name"))
			},
		}
	}
	change := func(do func(context.Context, string) error) func(*cli.Context, string) error {
		return func(c *cli.Context, name string) error {
			if err := do(c.Context, name); err != nil {
				return fmt.Errorf("%s the service %s: %w", c.Command.Name, name, err)
			}
			return nil
		}
	}
	return &cli.Command{
		Name: "service", Usage: "run at start-up, as a systemd unit or a Windows service",
		Description: fmt.Sprintf("Example, as root or an administrator:\n\n   %s install\n   %[1]s start", spec.Verb),
		Subcommands: append([]*cli.Command{
			verb("install", "install the service, or bring it up to date", spec.install,
				append(installFlags(), spec.Flags...)...),
			verb("uninstall", "stop and remove the service; its settings and data stay", change(uninstall)),
			verb("start", "start the service", change(start)),
			verb("stop", "stop the service", change(stop)),
			verb("status", "say whether the service runs; the exit code is 3 if it does not", status,
				command.JSONFlag()),
		}, hostVerbs()...),
	}
}

func (spec Spec) install(c *cli.Context, name string) error {
	plan, err := spec.Plan(c)
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	err = install(c,
		installation{Plan: plan, Name: name, Description: spec.Description, Verb: spec.Verb, Program: program})
	if err != nil {
		return fmt.Errorf("install the service %s: %w", name, err)
	}
	return nil
}

func status(c *cli.Context, name string) error {
	state, err := query(c.Context, name)
	if err != nil {
		return fmt.Errorf("ask about the service %s: %w", name, err)
	}
	if c.Bool("json") {
		err = command.PrintJSON(c, map[string]string{"service": name, "state": string(state)})
	} else {
		_, err = fmt.Fprintf(c.App.Writer, "%s: %s\n", name, state)
	}
	if err == nil && state != Running {
		return cli.Exit("", 3)
	}
	return err
}

// ConfigFlag returns --config, for a Spec whose service takes its settings from a file.
func ConfigFlag(program string) cli.Flag {
	return &cli.StringFlag{
		Name:      "config",
		Value:     ConfigPath(program),
		Usage:     "the service's settings `FILE`",
		TakesFile: true,
	}
}
