package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/lab/labtest"
)

var programs = []string{"station-client", "provincial-relay", "national-ingest", "metctl"}

// helps returns the help of every verb, by the words that call it.
func helps(t *testing.T, words ...string) map[string]string {
	help := labtest.Run(t, words[0], append(slices.Clone(words[1:]), "--help")...)
	all := map[string]string{strings.Join(words, " "): help}
	_, verbs, _ := strings.Cut(help, "COMMANDS:\n")
	verbs, _, _ = strings.Cut(verbs, "\n\n")
	for line := range strings.Lines(verbs) {
		if verb := strings.TrimSuffix(strings.Fields(line)[0], ","); verb != "help" {
			for called, help := range helps(t, append(slices.Clone(words), verb)...) {
				all[called] = help
			}
		}
	}
	return all
}

func pages(t *testing.T) map[string]string {
	all := map[string]string{}
	for _, pattern := range []string{"../../*.md", "../../docs/*.md"} {
		paths, err := filepath.Glob(pattern)
		labtest.Must(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			labtest.Must(t, err)
			all[path] = string(text)
		}
	}
	return all
}

func TestEachVerbHasAnExampleAndTheManualUsesOnlyItsFlags(t *testing.T) {
	t.Parallel()
	for _, program := range programs {
		out := labtest.Run(t, program, "--version") + labtest.Run(t, program, "completion", "bash")
		if !strings.Contains(out, "version") || !strings.Contains(out, "complete -o") {
			t.Errorf("%s has no version or no completion: %s", program, out)
		}
		verbs := helps(t, program)
		texts := pages(t)
		for called, help := range verbs {
			_, described, _ := strings.Cut(help, "DESCRIPTION:")
			texts[called+" --help"] = described
			if called != program && !strings.Contains(help, "COMMANDS:") && !strings.Contains(described, called) {
				t.Errorf("the help of %q has no example", called)
			}
		}
		calls := regexp.MustCompile(program + "( [a-z]+){1,2} (?:\\\\\n|[^`|;#\n)])*")
		for where, text := range texts {
			for _, call := range calls.FindAllString(text, -1) {
				checkFlags(t, verbs, where, call)
			}
		}
	}
}

// checkFlags fails the test for each flag in call that the help of its verb does not list.
func checkFlags(t *testing.T, verbs map[string]string, where, call string) {
	t.Helper()
	words := strings.Fields(call)
	help, ok := "", false
	for n := len(words); n > 1 && !ok; n-- {
		help, ok = verbs[strings.Join(words[:n], " ")]
	}
	for _, word := range words {
		flag := regexp.MustCompile(`^--[a-z][a-z-]*`).FindString(word)
		if ok && flag != "" && !regexp.MustCompile(`(?m)^ +`+flag+`[ ,]`).MatchString(help) {
			t.Errorf("%s: %q has no flag %s", where, call, flag)
		}
		if word == "--" || word == "--command" {
			break
		}
	}
}

func TestLinksLeadSomewhereAndTheReadmeListsEachPage(t *testing.T) {
	t.Parallel()
	all := pages(t)
	for path, text := range all {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[)#]`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
		page, ok := strings.CutPrefix(path, "../../docs/")
		if ok && !strings.Contains(all["../../README.md"], "(docs/"+page+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
}
