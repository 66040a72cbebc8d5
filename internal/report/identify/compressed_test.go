package identify_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
)

// Go's library writes neither format. Each holds the word "report".
const (
	bzip2Hex = "425a683931415926535939edb21900000181800200d40020002183419a0da81c5dc914e14240e7b6c864"
	xzHex    = "fd377a585a000004e6d6b4460200210116000000742fe5a30100057265706f72740000000e2eebe9dadfb3f300011e06" +
		"c12fa41d1fb6f37d010000000004595a"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fromHex(t *testing.T, digits string) string {
	t.Helper()
	data, err := hex.DecodeString(digits)
	check(t, err)
	return string(data)
}

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	check(t, err)
	check(t, w.Close())
	return out.String()
}

func zipped(t *testing.T, texts ...string) string {
	t.Helper()
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for i, text := range texts {
		file, err := w.CreateHeader(&zip.FileHeader{Name: fmt.Sprint(i), Method: zip.Store})
		check(t, err)
		_, err = io.WriteString(file, text)
		check(t, err)
	}
	check(t, w.Close())
	return out.String()
}

func TestCompressedFilesEndAtTheirLastByte(t *testing.T) {
	c := catalog.Builtin()
	for name, body := range map[string]string{
		"a.gz":       gzipped(t, metar),
		"a.bz2":      fromHex(t, bzip2Hex),
		"a.xz":       fromHex(t, xzHex),
		"a.zip":      zipped(t, bufr4, metar),
		"nested.zip": zipped(t, zipped(t, metar)),
	} {
		for n := range len(body) + 1 {
			ended, err := identify.Ended(c, name, []byte(body[:n]))
			if whole := n == len(body); ended != whole || (err == nil) != whole {
				t.Errorf("%s, %d of %d bytes: ended %v, %v", name, n, len(body), ended, err)
			}
		}
		if _, err := identify.Ended(c, name, []byte(body+"\r\n")); err != nil {
			t.Errorf("%s is held for a line end after it: %v", name, err)
		}
		if _, err := identify.Ended(c, name, []byte(body[:len(body)/2]+strings.Repeat("\x00", 500))); err == nil {
			t.Errorf("%s is not held while half of it is reserved room", name)
		}
	}
}

func TestGzipOfSeveralMembers(t *testing.T) {
	c, member := catalog.Builtin(), gzipped(t, strings.Repeat("\x00", 1<<20))
	if ended, err := identify.Ended(c, "a", []byte(member+member)); !ended || err != nil {
		t.Errorf("two members: %v, %v", ended, err)
	}
	if _, err := identify.Ended(c, "a", []byte(member+member[:50])); err == nil {
		t.Error("a cut second member is not held")
	}
	// The cut lies behind 4 GiB of content, so an error would show that all of it was unpacked.
	if ended, err := identify.Ended(c, "a", []byte(strings.Repeat(member, 4096)+member[:50])); ended || err != nil {
		t.Errorf("beyond the limit: %v, %v", ended, err)
	}
}
