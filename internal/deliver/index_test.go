package deliver_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"go.etcd.io/bbolt"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/deliver"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func indexPath(dir string) string { return filepath.Join(dir, deliver.WorkFolder, "index") }

func TestStoredIndexesOpenWhole(t *testing.T) {
	t.Parallel()
	// Each sample was written from these reports, in one batch.
	stored := []*envelope.Report{
		report("data.txt", "1", "08", "CCA", "one"), report("data.txt", "2", "08", "", "two"),
		report("福州.txt", "1", "08", "", "three"),
	}
	for _, sample := range []string{"format1", "format2"} {
		dir := t.TempDir()
		labtest.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", sample))))
		before := contents(t, dir)
		write(t, dir, "{FileName}", stored...)
		if got := contents(t, dir); len(got) != 3 || !maps.Equal(got, before) {
			t.Errorf("%s: repeats turned %v into %v", sample, before, got)
		}
		writeAs(t, true, dir, "{FileName}", report("福州.txt", "1", "07", "", "older"))
		write(t, dir, "{FileName}", report("data.txt", "1", "08", "", "first"))
		holds(t, dir, "data.txt", "one", "first", "three", "two")
		write(t, dir, "{FileName}", report("data.txt", "1", "09", "", "nine"), stored[0])
		holds(t, dir, "data.txt", "nine", "first", "one", "three", "two")
	}
}

func TestANewerIndexIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, dir, "{FileName}")
	db, err := bbolt.Open(indexPath(dir), 0o600, nil)
	labtest.Must(t, err)
	labtest.Must(t, db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket([]byte("format 3"))
		return err
	}))
	labtest.Must(t, db.Close())
	before := contents(t, filepath.Dir(indexPath(dir)))
	_, err = deliver.NewFolder(dir, "{FileName}", zerolog.Nop())
	if err == nil || !strings.Contains(err.Error(), "has format 3") {
		t.Errorf("got %v", err)
	}
	if !maps.Equal(before, contents(t, filepath.Dir(indexPath(dir)))) {
		t.Error("the index was changed")
	}
}

func TestADamagedIndexIsRebuiltAndEveryFileKept(t *testing.T) {
	t.Parallel()
	page := os.Getpagesize()
	damages := map[string]func([]byte) []byte{
		"garbage":       func(b []byte) []byte { return bytes.Repeat([]byte("x"), len(b)) },
		"garbage pages": func(b []byte) []byte { return append(b[:2*page], bytes.Repeat([]byte("x"), len(b))...) },
		"zeroed pages":  func(b []byte) []byte { return append(b[:2*page], make([]byte, len(b))...) },
		"a changed year": func(b []byte) []byte {
			return bytes.ReplaceAll(b, []byte(`"Observed":"2027`), []byte(`"Observed":"2026`))
		},
		"pages of a wrong length": func(b []byte) []byte {
			for at := 2 * page; at < len(b); at += page {
				b[at+14] = 0x40 // Bytes 12 to 15 of a page count the pages that continue it.
			}
			return b
		},
		"a changed path": func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("FTM.BIN"), []byte("FTM.BIM")) },
		"a changed format": func(b []byte) []byte {
			return bytes.ReplaceAll(b, []byte("format 2"), []byte("formax 2"))
		},
	}
	for _, size := range []int{0, 100, page, 2 * page, 3 * page} {
		damages[fmt.Sprint("cut to ", size)] = func(b []byte) []byte { return b[:size] }
	}
	for what, damage := range damages {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			seven := report(standardName, "1", "07", "", "7")
			write(t, dir, "{FileName}", seven, report(standardName, "1", "08", "", "8"))
			index, err := os.ReadFile(indexPath(dir))
			labtest.Must(t, err)
			labtest.Must(t, os.WriteFile(indexPath(dir), damage(index), 0o600))
			write(t, dir, "{FileName}", report(standardName, "1", "08", "CCA", "CCA"), seven)
			holds(t, dir, standardName, "CCA", "7", "8")
		})
	}
}
