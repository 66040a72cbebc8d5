package catalog_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/report/catalog"
)

func load(t *testing.T, text string) (*catalog.Catalog, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "catalog.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return catalog.Load(path)
}

func TestLookup(t *testing.T) {
	c := catalog.Builtin()
	e := c.Lookup("A.0001.0043.R001")
	if e.Class != "SURF" || e.Level != "NATIONAL" || e.Rank != 2 || e.Every != time.Minute {
		t.Errorf("minute data: %+v", e)
	}
	if e := c.Lookup("F.0010.0001.R001"); e.Class != "NAFP" || e.Rank != 3 || e.Lane != "live" || e.Every != 0 {
		t.Errorf("unlisted model field: %+v", e)
	}
	at := time.Date(2026, 3, 2, 5, 0, 0, 0, time.UTC)
	if got := c.Lookup("A.0001.0030.R001").Slot(at); !got.Equal(at.Add(-17 * time.Hour)) {
		t.Errorf("daily slot: %v", got)
	}
	for _, e := range c.Entries() {
		if e.Body != catalog.Any {
			t.Errorf("%s demands a body by default", e.Code)
		}
	}
}

func TestUsersFileExtendsAndOverrides(t *testing.T) {
	c, err := load(t, "\ufeff[[data]]\r\ncode = 'A.0001.0044.R001'\r\nbody = 'BUFR'\r\n"+
		"[[data]]\r\ncode = 'M.0001.0001.R001'\r\nlane = 'urgent'\r\nnames = ['z_surf_i_58847_*']\r\n")
	if err != nil {
		t.Fatal(err)
	}
	if e := c.Lookup("A.0001.0044.R001"); e.Body != catalog.BUFR || e.Every != time.Hour {
		t.Errorf("overridden entry: %+v", e)
	}
	if m, _ := c.ByName("Z_SURF_I_58847_20260101000000_O_AWS_FTM.BIN", false); m.Lane != "urgent" {
		t.Errorf("the user's rule did not come first: %+v", m)
	}
	if m, _ := c.ByName("Z_SURF_I_A1234_20260101000000_O_AWS_FTM.BIN", true); m.Level != "REGIONAL" {
		t.Errorf("an override with no rules changed the order: %+v", m)
	}
	same, err := load(t, "# nothing\n")
	if err != nil || same.Digest() != catalog.Builtin().Digest() || c.Digest() == same.Digest() {
		t.Errorf("digests do not follow meaning: %v", err)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const entry = "[[data]]\ncode = 'A.0001.0044.R001'\n"
	for text, want := range map[string]string{
		entry + "lanes = 'live'":      "lanes",
		entry + "lane = 'fast'":       `"fast"`,
		entry + "every = '7m'":        "divide a day",
		entry + "deadline = 'soon'":   `"soon"`,
		entry + "names = ['[']":       `"["`,
		entry + "title = '\xb9\xfa'":  "UTF-8",
		entry + entry:                 "twice",
		"[[data]]\ncode = 'A.1'":      "not a data code",
		"version = 2\nnew_key = true": "format 2",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
