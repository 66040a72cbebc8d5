package command

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst moves a verb's flags ahead of its other arguments. The flag
// package stops at the first of those, and would take "FILE --json" for two files.
func flagsFirst(verbs []*cli.Command, args []string) []string {
	if len(args) < 2 || slices.Contains(args, "--generate-bash-completion") {
		return args
	}
	i := slices.IndexFunc(verbs, func(verb *cli.Command) bool { return verb.HasName(args[1]) })
	if i < 0 {
		return args
	}
	verb := verbs[i]
	if len(verb.Subcommands) > 0 {
		return append(args[:1:1], flagsFirst(verb.Subcommands, args[1:])...)
	}
	flags, others := slices.Clone(args[:2]), []string{"--"}
	for rest := args[2:]; len(rest) > 0; rest = rest[1:] {
		switch arg := rest[0]; {
		case arg == "--":
			return slices.Concat(flags, others, rest[1:])
		case len(arg) < 2 || arg[0] != '-':
			others = append(others, arg)
		case !takesValue(verb, strings.TrimLeft(arg, "-")):
			flags = append(flags, arg)
		case len(rest) == 1:
			return append(flags, arg) // The parser says that its value is missing.
		default:
			flags, rest = append(flags, arg, rest[1]), rest[1:]
		}
	}
	return append(flags, others...)
}

func takesValue(verb *cli.Command, name string) bool {
	return slices.ContainsFunc(verb.Flags, func(flag cli.Flag) bool {
		_, isBool := flag.(*cli.BoolFlag)
		return !isBool && slices.Contains(flag.Names(), name)
	})
}
