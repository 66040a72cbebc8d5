package identify

import (
	"archive/zip"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"io"
)

// Warnings are small, so these limits keep the look into a compressed file short and lose little.
const (
	maxPeekFile    = 64 << 10
	maxPeekContent = 256 << 10
	maxPeekEntries = 16
)

// peek returns the start of each file that a small gzip, bzip2 or zip file holds. It gives what can be read of a
// damaged one: it is for Ended to report the damage.
func peek(body []byte) [][]byte {
	if len(body) > maxPeekFile {
		return nil
	}
	switch {
	case bytes.HasPrefix(body, []byte(gzipMagic)):
		if r, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
			return [][]byte{readStart(r)}
		}
	case isBzip2(body):
		return [][]byte{readStart(bzip2.NewReader(bytes.NewReader(body)))}
	case bytes.HasPrefix(body, []byte(zipMagic)):
		return peekZip(body)
	}
	return nil
}

func peekZip(body []byte) (contents [][]byte) {
	archive, err := zip.NewReader(bytes.NewReader(body), int64(len(body)))
	if err != nil {
		return nil
	}
	for _, file := range archive.File[:min(len(archive.File), maxPeekEntries)] {
		if r, err := file.Open(); err == nil {
			contents = append(contents, readStart(r))
			r.Close()
		}
	}
	return contents
}

func readStart(r io.Reader) []byte {
	start, _ := io.ReadAll(io.LimitReader(r, maxPeekContent))
	return start
}
