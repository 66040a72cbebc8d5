package identify

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
)

const (
	gzipMagic  = "\x1f\x8b\x08"
	bzip2Magic = "BZh"
	xzMagic    = "\xfd7zXZ\x00"
	zipMagic   = "PK\x03\x04"

	// maxUnpacked bounds the time spent on a gzip file, whose end shows only to a reader that unpacks it.
	maxUnpacked = 128 << 20
)

func isBzip2(body []byte) bool {
	return bytes.HasPrefix(body, []byte(bzip2Magic)) && (len(body) == 3 || '1' <= body[3] && body[3] <= '9')
}

// compressedEnd returns the check for a compressed file's end, or nil for any other file. The extension counts only
// while the file is too short to show its format.
func compressedEnd(extension string, body []byte) func([]byte) (bool, error) {
	is := func(magic, ending string) bool {
		if len(body) < len(magic) {
			return extension == ending && strings.HasPrefix(magic, string(body))
		}
		return bytes.HasPrefix(body, []byte(magic))
	}
	switch {
	case is(gzipMagic, ".GZ"):
		return endedGzip
	case isBzip2(body), len(body) < len(bzip2Magic) && is(bzip2Magic, ".BZ2"):
		return endedBzip2
	case is(xzMagic, ".XZ"):
		return endedXZ
	case is(zipMagic, ".ZIP"):
		return endedZip
	}
	return nil
}

// endedGzip reads one member at a time, so that stray bytes after the last are not taken for a cut one.
func endedGzip(body []byte) (bool, error) {
	source, left := bytes.NewReader(body), int64(maxUnpacked)
	var member gzip.Reader
	for {
		n, err := skipGzipMember(&member, source, left)
		left -= n
		rest := body[len(body)-source.Len():]
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF):
			return false, errors.New("the gzip stream stops before its closing checksum")
		case err != nil:
			return false, fmt.Errorf("the gzip stream cannot be read to its end: %w", err)
		case left == 0:
			return false, nil
		case !bytes.HasPrefix(rest, []byte(gzipMagic[:2])):
			return len(rest) == 0, nil
		}
	}
}

func skipGzipMember(member *gzip.Reader, source io.Reader, limit int64) (int64, error) {
	if err := member.Reset(source); err != nil {
		return 0, err
	}
	member.Multistream(false)
	return io.Copy(io.Discard, io.LimitReader(member, limit))
}

// endedBzip2 looks for the end mark, since unpacking a radar volume would take seconds. The mark has 48 bits and
// starts at any bit. A checksum of 32 bits follows it, and then up to 7 that fill the last byte.
func endedBzip2(body []byte) (bool, error) {
	const mark, markBits, checksum = 0x177245385090, 1<<48 - 1, 4
	for stray := 0; stray <= maxPadding && len(body)-stray >= 8+checksum; stray++ {
		end := len(body) - stray - checksum
		bits := binary.BigEndian.Uint64(body[end-8 : end])
		for filler := range 8 {
			if bits>>filler&markBits == mark {
				return stray == 0, nil
			}
		}
	}
	return false, errors.New("the bzip2 stream has no end mark")
}

// endedXZ looks for the footer: a checksum, the 6 bytes that it covers, and "YZ".
func endedXZ(body []byte) (bool, error) {
	const size = 12
	for stray := 0; stray <= maxPadding && len(body)-stray >= size; stray++ {
		footer := body[len(body)-stray-size:][:size]
		if string(footer[10:]) == "YZ" && binary.LittleEndian.Uint32(footer) == crc32.ChecksumIEEE(footer[4:10]) {
			return stray == 0, nil
		}
	}
	return false, errors.New("the xz stream has no footer")
}

// endedZip reads the directory at the archive's end, and unpacks nothing. The directory must list an entry at the
// start of the file: otherwise it is that of another archive, stored inside a cut one.
func endedZip(body []byte) (bool, error) {
	const headerSize = 30 // of an entry, whose last 4 bytes are the lengths of the name and the extra field
	lacks := errors.New("the zip archive has no closing directory")
	archive, err := zip.NewReader(bytes.NewReader(body), int64(len(body)))
	if err != nil || len(body) < headerSize {
		return false, lacks
	}
	name, extra := binary.LittleEndian.Uint16(body[headerSize-4:]), binary.LittleEndian.Uint16(body[headerSize-2:])
	for _, file := range archive.File {
		if offset, err := file.DataOffset(); err == nil && offset == headerSize+int64(name)+int64(extra) {
			return true, nil
		}
	}
	return false, lacks
}
