package identify

import (
	"bytes"
	"errors"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/report/catalog"
)

const (
	soh, etx = "\x01", "\x03"
	blank    = " \t\r\n\x1a"
	// maxPadding tells padding after a BUFR message from room that a copy has reserved and not yet filled.
	maxPadding = 32
)

var errNoETX = errors.New("the bulletin has no closing ETX")

// Ended reports whether a file's format shows that its writer has finished. An error says what a file of a known
// format still lacks. With neither, the format does not tell.
func Ended(c *catalog.Catalog, name string, body []byte) (bool, error) {
	if len(body) == 0 {
		return false, errors.New("it is empty")
	}
	extension := strings.ToUpper(path.Ext(name))
	if ended := compressedEnd(extension, body); ended != nil {
		return ended(body)
	}
	if isGTSFTP(body) {
		return endedGTSFTP(body)
	}
	h, content := parseHeading(body)
	if at := findBUFR(body, len(body)-len(content)+lead); at >= 0 {
		if lacksETX(body) {
			return false, errNoETX
		}
		return endedBUFR(body[at:])
	}
	if startsGRIB(content) || bytes.HasPrefix(body, []byte("GRIB")) {
		return endedGRIB(body, content)
	}
	if (!isFramed(body) || lacksETX(body)) && isXML(extension, h, content) {
		err := checkXML(content)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return false, err
		}
		if !isFramed(body) {
			return err == nil || endsInNNNN(body), nil // waiting would not mend XML that is malformed
		}
	}
	if !isFramed(body) && awaitsBUFR(extension, h, body, content) {
		return false, errors.New("its BUFR message has not begun")
	}
	ended, err := endedText(c, name, body)
	if err != nil && File(c, name, body, time.Time{}, Facts{}).Urgent {
		return false, nil // many offices write no end mark after a warning
	}
	return ended, err
}

// isFramed reports whether a file starts as a bulletin between SOH and ETX does.
func isFramed(body []byte) bool {
	return bytes.HasPrefix(body, []byte(soh+"\r")) || bytes.HasPrefix(body, []byte(soh+"\n"))
}

// trimEnd takes off blanks, and zero bytes that are few enough to be padding.
func trimEnd(body []byte) []byte {
	text := bytes.TrimRight(body, blank)
	if unpadded := bytes.TrimRight(text, blank+"\x00"); len(text)-len(unpadded) <= maxPadding {
		return unpadded
	}
	return text
}

func lacksETX(body []byte) bool {
	return isFramed(body) && !bytes.HasSuffix(trimEnd(body), []byte(etx))
}

func endsInNNNN(body []byte) bool {
	text := trimEnd(body)
	return len(text) >= 4 && bytes.EqualFold(text[len(text)-4:], []byte("NNNN"))
}

func isXML(extension string, h heading, content []byte) bool {
	content = bytes.TrimPrefix(content, []byte(byteOrderMark))
	headed := h.kind != "" && bytes.HasPrefix(content, []byte("<"))
	return headed || extension == ".XML" || bytes.HasPrefix(content, []byte("<?xml"))
}

// awaitsBUFR is false for a NIL bulletin, which says that there is no message.
func awaitsBUFR(extension string, h heading, body, content []byte) bool {
	if bytes.HasPrefix([]byte("BUFR"), body) {
		return true
	}
	isNil := len(content) >= 3 && bytes.EqualFold(content[:3], []byte("NIL"))
	return len(body) < lead && !isNil && (strings.HasPrefix(h.kind, "I") || strings.HasPrefix(extension, ".BUFR"))
}

// endedGRIB never finds a file without ETX finished: models write one message after another.
func endedGRIB(body, content []byte) (bool, error) {
	if err := checkGRIB(content); err != nil {
		return false, err
	}
	if lacksETX(body) {
		return false, errNoETX
	}
	return isFramed(body), nil
}

func endedText(c *catalog.Catalog, name string, body []byte) (bool, error) {
	switch {
	case lacksETX(body):
		return false, errNoETX
	case isFramed(body), endsInNNNN(body):
		return true, nil
	case bytes.HasPrefix(body, []byte("ZCZC")), strings.EqualFold(path.Ext(name), ".TXT") && isZText(c, name):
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
	h, content := parseHeading(rest)
	headingOnly := h.kind != "" && bytes.HasPrefix([]byte("BUFR"), bytes.TrimRight(content, "\x00"))
	if headingOnly || len(tail) > 0 && bytes.HasPrefix([]byte("BUFR"), tail) {
		return false, errors.New("it stops at the start of a BUFR message")
	}
	return len(rest) <= maxPadding && (len(tail) == 0 || string(tail) == "NNNN"), nil
}

// A GTS-FTP file is records of an 8-digit length, a 2-digit format and a bulletin.
const recordHead = 10

func isGTSFTP(body []byte) bool {
	if _, ok := recordLength(body); !ok {
		return false
	}
	h, _ := parseHeading(body[recordHead:])
	return h.kind != "" || bytes.HasPrefix(body[recordHead:], []byte(soh))
}

func recordLength(record []byte) (int, bool) {
	if len(record) < recordHead || record[8] != '0' {
		return 0, false
	}
	length, err := strconv.ParseUint(string(record[:8]), 10, 31)
	return int(length), err == nil
}

func endedGTSFTP(body []byte) (bool, error) {
	padding := len(body) - len(trimEnd(body))
	for len(body) > padding {
		length, ok := recordLength(body)
		if !ok || length > len(body)-recordHead {
			return false, errors.New("it stops within a GTS-FTP record")
		}
		body = body[recordHead+length:]
	}
	return true, nil
}
