package command

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// bashCompletion asks the program itself for the words that may follow.
const bashCompletion = `_PROGRAM() {
  local word=${COMP_WORDS[COMP_CWORD]} before=("${COMP_WORDS[@]:0:COMP_CWORD}")
  [[ " ${before[*]} " == *" -- "* ]] && return
  [[ $word == -* ]] && before+=(-)
  COMPREPLY=($(compgen -W "$("${before[@]}" --generate-bash-completion 2>/dev/null)" -- "$word"))
}
complete -o default -F _PROGRAM PROGRAM
`

func completion(program string) *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "print the shell's completion script",
		ArgsUsage:   "bash|zsh|fish",
		Description: fmt.Sprintf("Example:\n\n   source <(%s completion bash)", program),
		Action: func(c *cli.Context) (err error) {
			script := strings.ReplaceAll(bashCompletion, "PROGRAM", program)
			switch c.Args().First() {
			case "bash":
			case "zsh":
				script = "autoload -U +X bashcompinit && bashcompinit\n" + script
			case "fish":
				script, err = c.App.ToFishCompletion()
			default:
				err = errors.New("name a shell: bash, zsh or fish")
			}
			if err == nil {
				_, err = fmt.Fprint(c.App.Writer, script)
			}
			return err
		},
	}
}
