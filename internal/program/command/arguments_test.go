package command

import (
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestFlagsMayFollowArguments(t *testing.T) {
	flags := []cli.Flag{JSONFlag(), &cli.StringFlag{Name: "broker"}}
	verbs := []*cli.Command{
		{Name: "send", Flags: flags},
		{Name: "quarantine", Subcommands: []*cli.Command{{Name: "retry", Flags: flags}}},
	}
	for typed, want := range map[string]string{
		"p send a --json b --broker URL": "p send --json --broker URL -- a b",
		"p send --broker=URL a -- --b":   "p send --broker=URL -- a --b",
		"p send a --broker":              "p send --broker",
		"p quarantine retry id --json":   "p quarantine retry --json -- id",
		"p quarantine --json":            "p quarantine --json",
		"p --version":                    "p --version",
	} {
		if got := strings.Join(flagsFirst(verbs, strings.Fields(typed)), " "); got != want {
			t.Errorf("%s: got %s, want %s", typed, got, want)
		}
	}
}
