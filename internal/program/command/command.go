// Package command is what the four programs' command lines share.
package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"unicode"

	"github.com/urfave/cli/v2"
)

// version is set by the linker in a package's build.
var version string

// Version returns the program's version.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}

// Main runs a program and exits. The verb's context ends on an interrupt or a
// SIGTERM, and a second one ends the process. An error made by cli.Exit sets
// the exit code; any other gives 1.
func Main(app *cli.App) {
	app.Version = Version()
	app.EnableBashCompletion, app.Suggest = true, true
	app.DisableSliceFlagSeparator = true // File names hold commas.
	app.Commands = append(app.Commands, completion(app.Name))
	app.ExitErrHandler = func(*cli.Context, error) {}
	briefUsageErrors(app.Commands)
	// Results may hold a new account's password on purpose, so only those of the command line are hidden there.
	app.Writer = filter{os.Stdout, argumentPasswords(os.Args).Replace}
	app.ErrWriter = filter{os.Stderr, hidePasswords}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	err := app.RunContext(ctx, flagsFirst(app.Commands, os.Args))
	if err == nil {
		return
	}
	if err.Error() != "" {
		fmt.Fprintf(app.ErrWriter, "%s: %v\n", app.Name, err)
	}
	if exit, ok := errors.AsType[cli.ExitCoder](err); ok {
		os.Exit(exit.ExitCode())
	}
	os.Exit(1)
}

// briefUsageErrors keeps a mistyped flag from being buried under the whole help.
func briefUsageErrors(verbs []*cli.Command) {
	for _, verb := range verbs {
		verb.OnUsageError = func(c *cli.Context, err error, _ bool) error {
			return cli.Exit(fmt.Sprintf("%v; see %s --help", err, c.Command.HelpName), 2)
		}
		briefUsageErrors(verb.Subcommands)
	}
}

// JSONFlag returns --json.
func JSONFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print the result as JSON", DisableDefaultText: true}
}

// PrintJSON prints a result on one line.
func PrintJSON[T any](c *cli.Context, result T) error {
	out := json.NewEncoder(c.App.Writer)
	out.SetEscapeHTML(false)
	return out.Encode(result)
}

// Printable keeps a sender's text from steering the terminal, and hides passwords.
func Printable(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return '?'
		}
		return c
	}, hidePasswords(text))
}
