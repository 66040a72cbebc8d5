package deliver

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rs/zerolog"
	"go.etcd.io/bbolt"
	"pgregory.net/rapid"

	"github.com/metrelay/metrelay/envelope"
)

func must(t *rapid.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func drawReport(t *rapid.T) *envelope.Report {
	pick := func(what string, from ...string) string { return rapid.SampledFrom(from).Draw(t, what) }
	return &envelope.Report{Body: []byte(pick("body", "A", "B", "C")), Header: envelope.Header{
		Code:     "A.1.1.1",
		Station:  pick("station", "1", "1", "2"),
		FileName: pick("name", "Z_SURF_I_1_20260102080000.BIN", "Z_SURF_I_1_20260102080000-CCA.BIN", "a.txt"),
		BBB:      pick("mark", "", "", "CCB", "RRA"),
		OTime:    pick("observed", "20260102080000", "20260102080000", "20260102090000"),
		SendTime: pick("sent", "20260102100000.000", "2026-01-02 10:00:01", "20260102100002.000"),
	}}
}

// keptBodies applies envelope's rule, and returns the bodies of the reports that it keeps, sorted.
func keptBodies(reports []*envelope.Report) []string {
	kept := map[[2]string]string{}
	for _, r := range reports {
		replaces := func(other *envelope.Report) bool {
			return other.Observation() == r.Observation() && other.Version().Compare(r.Version()) > 0
		}
		if !slices.ContainsFunc(reports, replaces) {
			kept[[2]string{r.Observation(), string(r.Body)}] = string(r.Body)
		}
	}
	return slices.Sorted(maps.Values(kept))
}

func isNewest(r *envelope.Report, reports []*envelope.Report) bool {
	return !slices.ContainsFunc(reports, func(other *envelope.Report) bool {
		return other.OTime > r.OTime || other.OTime == r.OTime && other.Version().Compare(r.Version()) > 0
	})
}

// crash stores a batch, and makes only the first few of its changes.
func crash(t *rapid.T, f *Folder, reports []*envelope.Report) {
	root, err := os.OpenRoot(f.dir)
	must(t, err)
	defer root.Close()
	must(t, withIndexFile(filepath.Join(f.dir, WorkFolder, "index"), func(db *bbolt.DB) error {
		c, err := f.prepare(db, root, true, asFiles(reports))
		must(t, err)
		steps := rapid.IntRange(0, 6).Draw(t, "steps before the crash")
		c.Remove = c.Remove[:min(steps, len(c.Remove))]
		c.Marked = c.Marked[:min(steps-len(c.Remove), len(c.Marked))]
		c.Plain = c.Plain[:min(steps-len(c.Remove)-len(c.Marked), len(c.Plain))]
		return c.apply(root)
	}))
}

func filesIn(t *rapid.T, dir string) map[string]string {
	names, err := filepath.Glob(filepath.Join(dir, "A*"))
	must(t, err)
	files := map[string]string{}
	for _, name := range names {
		body, err := os.ReadFile(name)
		must(t, err)
		files[filepath.Base(name)] = string(body)
	}
	return files
}

func TestTheFolderEndsTheSameInAnyOrderWithRepeatsAndCrashes(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	newFolder := func(rt *rapid.T) *Folder {
		f, err := NewFolder(t.TempDir(), "{TYPE}.txt", zerolog.Nop())
		must(rt, err)
		return f
	}
	rapid.Check(t, func(t *rapid.T) {
		reports := rapid.SliceOfN(rapid.Custom(drawReport), 3, 10).Draw(t, "reports")
		repeats := rapid.SliceOfN(rapid.SampledFrom(reports), 0, 4).Draw(t, "repeats")
		queue := rapid.Permutation(slices.Concat(reports, repeats)).Draw(t, "order")
		shuffled, ordered := newFolder(t), newFolder(t)
		for len(queue) > 0 {
			size := rapid.IntRange(1, len(queue)).Draw(t, "batch")
			if rapid.Bool().Draw(t, "crash") {
				crash(t, shuffled, queue[:size])
				queue = rapid.Permutation(queue).Draw(t, "order after the crash")
			}
			must(t, shuffled.take(asFiles(queue[:size])))
			queue = queue[size:]
		}
		must(t, ordered.take(asFiles(reports)))

		got := filesIn(t, shuffled.dir)
		if want := keptBodies(reports); !slices.Equal(slices.Sorted(maps.Values(got)), want) {
			t.Fatalf("the folder holds %v, and the rule keeps %v", got, want)
		}
		atPlainPath := func(r *envelope.Report) bool {
			return string(r.Body) == got["A.1.1.1.txt"] && isNewest(r, reports)
		}
		if !slices.ContainsFunc(reports, atPlainPath) {
			t.Fatalf("the plain path does not hold the newest: %v", got)
		}
		if want := filesIn(t, ordered.dir); !maps.Equal(got, want) {
			t.Fatalf("one order gives %v, and another %v", got, want)
		}
	})
}
