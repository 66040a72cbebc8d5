package command

import (
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/metrelay/metrelay/internal/program/settings"
)

// argumentPassword finds a password between the text before and after it, in an address with or without its scheme.
var argumentPassword = regexp.MustCompile(`(?:://|^)([\w.%-]*:)([^/\\].*)(@)|(password=)([^&]+)`)

// argumentPasswords hides the passwords of a command line, as typed and as quoted. It knows where each ends, so it
// also hides one that holds a space.
func argumentPasswords(args []string) *strings.Replacer {
	var pairs []string
	for _, arg := range args {
		for _, found := range argumentPassword.FindAllStringSubmatch(arg, -1) {
			before, password, after := found[1]+found[4], found[2]+found[5], found[3]
			hidden, quoted := before+settings.HiddenPassword+after, strconv.Quote(password)
			pairs = append(pairs, before+password+after, hidden, before+quoted[1:len(quoted)-1]+after, hidden)
		}
	}
	return strings.NewReplacer(pairs...)
}

// hidePasswords is applied to every error, warning and line of the log.
func hidePasswords(text string) string {
	return settings.HidePasswords(argumentPasswords(os.Args).Replace(text))
}

// A filter changes each piece of text that is written to it.
type filter struct {
	to     io.Writer
	change func(string) string
}

func (f filter) Write(text []byte) (int, error) {
	if _, err := io.WriteString(f.to, f.change(string(text))); err != nil {
		return 0, err
	}
	return len(text), nil
}
