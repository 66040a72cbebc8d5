package match

import (
	"errors"
	"fmt"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/xrash/smetrics"
)

func mistake(n ast.Node, format string, args ...any) error {
	return &file.Error{Location: n.Location(), Message: fmt.Sprintf(format, args...)}
}

// explain adds the place of a mistake and, for the usual slips of typing, the remedy.
func explain(err error, source string) error {
	var placed *file.Error
	if !errors.As(err, &placed) {
		return fmt.Errorf("filter: %w", err)
	}
	runes := []rune(source)
	at := min(placed.From, len(runes))
	near := string(runes[max(at-1, 0):min(at+1, len(runes))])
	switch message := placed.Message; {
	case strings.ContainsAny(near, "“”‘’，（）【】"):
		placed.Message += "; use the plain ASCII quotes, commas and brackets"
	case strings.Contains(message, `("=")`):
		placed.Message += "; compare with =="
	case strings.Contains(message, "unexpected token Identifier"):
		placed.Message += "; the operators are and, or, not, in, startsWith, endsWith, contains and matches, spelt so"
	}
	placed = placed.Bind(file.NewSource(source))
	if len(placed.Snippet) > 1000 { // a long list of stations would fill the screen
		placed.Snippet = "\n | ..." + string(runes[at:min(at+60, len(runes))]) + "\n | ...^"
	}
	return fmt.Errorf("filter: %w", placed)
}

func suggestHeader(name string, known []string) string {
	meant := map[string]string{
		"station": "IIIII", "code": "TYPE", "centre": "CCCC", "center": "CCCC", "province": "CCCC",
		"lat": "station.lat", "lon": "station.lon", "elevation": "station.elevation",
	}
	if header, ok := meant[strings.ToLower(name)]; ok {
		return "did you mean " + header + "?"
	}
	return suggest(name, known)
}

// suggest names the nearest of the known names or, if none is near, all of them.
func suggest(name string, known []string) string {
	best, least := "", min(len(name)/2, 2)+1
	for _, candidate := range known {
		if d := smetrics.WagnerFischer(strings.ToLower(name), strings.ToLower(candidate), 1, 1, 1); d < least {
			best, least = candidate, d
		}
	}
	if best == "" {
		return "there are " + strings.Join(known, ", ") + "."
	}
	return "did you mean " + best + "?"
}
