package deliver_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/deliver"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func report(name, station, hour, mark, body string) *envelope.Report {
	return &envelope.Report{Key: "R." + station, Body: []byte(body), Header: envelope.Header{
		Code: "A.0001.0044.R001", Centre: "BEFZ", Station: station, FileName: name, BBB: mark,
		OTime: "20270102" + hour + "0000", SendTime: "20270102120000.000",
	}}
}

// write uses a new Folder each time, as after a restart.
func write(t *testing.T, dir, template string, reports ...*envelope.Report) {
	t.Helper()
	writeAs(t, false, dir, template, reports...)
}

func writeAs(t *testing.T, latest bool, dir, template string, reports ...*envelope.Report) {
	t.Helper()
	folder, err := deliver.NewFolder(dir, template, zerolog.Nop())
	labtest.Must(t, err)
	folder.Latest = latest
	_, err = folder.Take(t.Context(), reports)
	labtest.Must(t, err)
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	labtest.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || strings.Contains(name, deliver.WorkFolder+"/") {
			return err
		}
		body, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(body)
		return err
	}))
	return files
}

func TestLatestKeepsOnlyTheNewest(t *testing.T) {
	t.Parallel()
	dir, template := t.TempDir(), "{yyyy}{MM}{dd}/{IIIII}.bin"
	for _, step := range []struct {
		batch []*envelope.Report
		want  string
	}{
		{[]*envelope.Report{report("a", "1", "08", "CCB", "CCB"), report("a", "1", "08", "", "first")}, "CCB"},
		{[]*envelope.Report{report("a", "1", "08", "CCA", "CCA"), report("a", "1", "08", "RRX", "late")}, "CCB"},
		{[]*envelope.Report{report("a", "1", "09", "", "nine")}, "nine"},
		{[]*envelope.Report{report("a", "1", "08", "CCC", "CCC")}, "nine"},
	} {
		writeAs(t, true, dir, template, step.batch...)
		if got := contents(t, dir); !maps.Equal(got, map[string]string{"20270102/1.bin": step.want}) {
			t.Fatalf("got %v, want %s", got, step.want)
		}
	}
	labtest.Must(t, os.RemoveAll(filepath.Join(dir, "20270102")))
	write(t, dir, template, report("a", "1", "08", "", "replayed"))
	if got := contents(t, dir)["20270102/1.bin"]; got != "replayed" {
		t.Errorf("after the file was taken away: got %q", got)
	}
}

func TestFilesOfOneNameFromDifferentSourcesAreAllKept(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	labtest.Must(t, os.WriteFile(filepath.Join(dir, "own.txt"), []byte("own"), 0o600))
	for range 2 {
		write(t, dir, "{FileName}", report("data.txt", "1", "08", "", "one"), report("data.txt", "2", "08", "", "two"),
			report("own.txt", "1", "08", "", "new"))
	}
	if got := contents(t, dir); !slices.Equal(slices.Sorted(maps.Values(got)), []string{"new", "one", "own", "two"}) {
		t.Errorf("got %v", got)
	}
}

func TestNoHeaderLeavesTheFolder(t *testing.T) {
	t.Parallel()
	outer := t.TempDir()
	names := []string{
		"../../x",
		"..",
		".",
		"/x",
		`..\x`,
		"C:x",
		".metrelay",
		"a\nb",
		"福州 站.txt",
		strings.Repeat("长", 300),
	}
	for _, name := range names {
		write(t, filepath.Join(outer, "in"), "{FileName}/{BBB}/{FileName}", report(name, "1", "08", "", name))
	}
	got := contents(t, outer)
	for name := range got {
		if !strings.HasPrefix(name, "in/") || strings.Count(name, "/") != 3 {
			t.Errorf("%q was written", name)
		}
	}
	if len(got) != len(names) || got["in/福州 站.txt/_/福州 站.txt"] == "" {
		t.Errorf("got %q", got)
	}
}

func TestBadTemplatesAreRefused(t *testing.T) {
	t.Parallel()
	for template, want := range map[string]string{
		"{Filename}": "unknown", "../{FileName}": "below", "/{FileName}": "below", "x.bin": "no header",
		"{TYPE}/{FileName": "brace",
	} {
		_, err := deliver.NewFolder(t.TempDir(), template, zerolog.Nop())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", template, err)
		}
	}
}
