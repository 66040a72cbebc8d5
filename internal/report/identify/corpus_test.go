package identify_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
)

// corpus holds real files and names. It is no part of the project.
const corpus = "../../../../shared/corpus"

// byPosition reads a regular name the plain way, as a check on the patterns. The time may be only a part of one.
func byPosition(name string) (station, time, mark string, regular bool) {
	fields := strings.Split(name, "_")
	if len(fields) < 5 {
		return "", "", "", false
	}
	if fields[0] == "A" && len(fields[1]) >= 16 {
		return "", fields[4][:6] + fields[1][10:16], fields[1][16:], true
	}
	if _, after, ok := strings.Cut(name, "-CC"); ok && after[1] == '.' {
		mark = "CC" + after[:1]
	}
	if fields[2] == "I" {
		station = strings.TrimSuffix(fields[3], "-REG")
	}
	time, _, _ = strings.Cut(fields[4], ".")
	return station, time, mark, fields[2] == "I" || fields[2] == "C"
}

// readCorpus skips the test where there is no corpus, except in CI, which must have it.
func readCorpus(t *testing.T) (names, paths []string) {
	t.Helper()
	if _, err := os.Stat(corpus); err != nil && os.Getenv("CI") == "" {
		t.Skipf("the corpus of real files is not here: %v", err)
	}
	list, err := os.ReadFile(corpus + "/file-names.txt")
	check(t, err)
	paths, err = filepath.Glob(corpus + "/files/*/*")
	check(t, err)
	names = strings.Fields(string(list))
	if len(names) == 0 || len(paths) == 0 {
		t.Fatalf("%s has %d names and %d files, and must have both", corpus, len(names), len(paths))
	}
	return names, paths
}

func TestCorpus(t *testing.T) {
	c := catalog.Builtin()
	names, paths := readCorpus(t)
	bodies := map[string][]byte{}
	for _, name := range names {
		bodies[name] = nil
	}
	for _, path := range paths {
		body, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		bodies[filepath.Base(path)] = body
		ended, err := identify.Ended(c, filepath.Base(path), body)
		if bufr := strings.Contains(string(body), "BUFR"); err != nil || (bufr && !ended) {
			t.Errorf("%s: ended %v, %v", path, ended, err)
		}
	}
	for name, body := range bodies {
		r := identify.File(c, name, body, modified, identify.Facts{})
		station, time, mark, regular := byPosition(name)
		if !regular {
			t.Logf("%s: %s (%s)", name, facts(r), r.Rules.Time)
		} else if r.Station != station || r.Mark != mark || !strings.HasPrefix(envelope.FormatOTime(r.Time), time) {
			t.Errorf("%s: got %s, want %s %s %s", name, facts(r), station, time, mark)
		}
	}
}
