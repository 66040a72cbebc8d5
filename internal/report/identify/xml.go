package identify

import (
	"bytes"
	"encoding/xml"
	"io"
	"strings"
	"time"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// xmlReach is how much of a document is read to learn its kind and time.
const xmlReach = 8 << 10

// document is what the start of an XML document says of it.
type document struct {
	root string    // without its namespace
	sent time.Time // of a CAP alert
}

func newXMLDecoder(body []byte) *xml.Decoder {
	d := xml.NewDecoder(transform.NewReader(bytes.NewReader(body), unicode.BOMOverride(transform.Nop)))
	d.CharsetReader = func(label string, r io.Reader) (io.Reader, error) {
		if strings.HasPrefix(strings.ToLower(label), "utf") { // the byte order mark has settled it
			return r, nil
		}
		encoding, err := htmlindex.Get(label)
		if err != nil {
			return nil, err
		}
		return encoding.NewDecoder().Reader(r), nil
	}
	return d
}

// parseDocument gives the zero document for what is not XML.
func parseDocument(body []byte) document {
	body = body[:min(len(body), xmlReach)]
	// In UTF-16, the first "<" is at most the fourth byte.
	start := bytes.TrimLeft(body, blank)
	if bytes.IndexByte(start[:min(len(start), 4)], '<') < 0 {
		return document{}
	}
	d := newXMLDecoder(body)
	root := nextElement(d)
	// IWXXM reports travel inside these two elements of the WMO's COLLECT schema.
	for root == "MeteorologicalBulletin" || root == "meteorologicalInformation" {
		root = nextElement(d)
	}
	if root == "alert" {
		return document{root, sentTime(d)}
	}
	return document{root: root}
}

// nextElement returns the name of the next element to start, or "" if none can be read.
func nextElement(d *xml.Decoder) string {
	for {
		token, err := d.Token()
		if err != nil {
			return ""
		}
		if start, ok := token.(xml.StartElement); ok {
			return start.Name.Local
		}
	}
}

// sentTime gives the zero time if an alert has no <sent> with a time and zone.
func sentTime(d *xml.Decoder) time.Time {
	name := nextElement(d)
	for name != "sent" && name != "" {
		name = nextElement(d)
	}
	token, _ := d.Token() // An error leaves no text, which is no time.
	text, _ := token.(xml.CharData)
	sent, err := time.Parse(time.RFC3339, string(bytes.TrimSpace(text)))
	if err != nil {
		return time.Time{}
	}
	return parseDigits(sent.UTC().Format("20060102150405"))
}
