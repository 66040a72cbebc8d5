package identify

import (
	"bytes"
	"errors"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/metrelay/metrelay/internal/catalog"
)

const (
	soh, etx = "\x01", "\x03"
	blank    = " \t\r\n\x1a"
	// maxPadding tells padding after a BUFR message from room that a copy has reserved and not yet filled.
	maxPadding = 32
)

// Ended reports whether a file's format shows that its writer has finished. An error says what a file of a known
// format still lacks. With neither, the format does not tell.
func Ended(c *catalog.Catalog, name string, body []byte) (bool, error) {
	if len(body) == 0 {
		return false, errors.New("it is empty")
	}
	if isGTSFTP(body) {
		return endedGTSFTP(body)
	}
	text := bytes.TrimRight(body, blank)
	extension := strings.ToUpper(path.Ext(name))
	kind := parseHeading(body).kind
	bulletin := bytes.HasPrefix(body, []byte(soh+"\r")) || bytes.HasPrefix(body, []byte(soh+"\n"))
	switch {
	case bulletin && !bytes.HasSuffix(text, []byte(etx)):
		return false, errors.New("the bulletin has no closing ETX")
	case findBUFR(body, lead) >= 0:
		return endedBUFR(body)
	case bulletin:
		return true, nil
	case bytes.HasPrefix(body, []byte("GRIB")) && !bytes.HasSuffix(bytes.TrimRight(text, "\x00"), []byte("7777")):
		return false, errors.New("the GRIB message has no closing 7777")
	case bytes.HasPrefix([]byte("BUFR"), body), len(body) < lead && (strings.HasPrefix(kind, "I") || strings.HasPrefix(extension, ".BUFR")):
		return false, errors.New("its BUFR message has not begun")
	case extension == ".XML", bytes.HasPrefix(bytes.TrimPrefix(body, []byte(byteOrderMark)), []byte("<?xml")):
		err := checkXML(body)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return false, err
		}
		return err == nil, nil // waiting would not mend XML that is malformed
	case len(text) >= 4 && bytes.EqualFold(text[len(text)-4:], []byte("NNNN")):
		return true, nil
	case bytes.HasPrefix(body, []byte("ZCZC")), extension == ".TXT" && isZText(c, name):
		return false, errors.New("the text has no closing NNNN")
	}
	return false, nil
}

// isZText is true only of kinds that the catalog knows: other Z files end as they please.
func isZText(c *catalog.Catalog, name string) bool {
	n := parseName(name)
	_, known := c.ByName(n.plain, n.regional)
	return known && strings.HasPrefix(n.plain, "Z_")
}

func endedBUFR(body []byte) (bool, error) {
	rest, err := frameBUFR(body)
	if err != nil {
		return false, err
	}
	tail := bytes.Trim(rest, blank+etx+"\x007") // some archives pad with sevens
	if len(tail) > 0 && (bytes.HasPrefix([]byte("BUFR"), tail) || parseHeading(rest).kind != "") {
		return false, errors.New("it stops at the start of a BUFR message")
	}
	return len(rest) <= maxPadding && (len(tail) == 0 || string(tail) == "NNNN"), nil
}

// A GTS-FTP file is records of an 8-digit length, a 2-digit format and a bulletin.
const recordHead = 10

func isGTSFTP(body []byte) bool {
	_, ok := recordLength(body)
	return ok && (bytes.HasPrefix(body[recordHead:], []byte(soh)) || parseHeading(body[recordHead:]).kind != "")
}

func recordLength(record []byte) (int, bool) {
	if len(record) < recordHead || record[8] != '0' {
		return 0, false
	}
	length, err := strconv.ParseUint(string(record[:8]), 10, 31)
	return int(length), err == nil
}

func endedGTSFTP(body []byte) (bool, error) {
	for len(bytes.TrimRight(body, blank)) > 0 {
		length, ok := recordLength(body)
		if !ok || length > len(body)-recordHead {
			return false, errors.New("it stops within a GTS-FTP record")
		}
		body = body[recordHead+length:]
	}
	return true, nil
}
