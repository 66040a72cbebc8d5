package identify

import (
	"path"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/catalog"
)

func isUrgent(m catalog.Match, found bool) bool { return found && m.Lane == envelope.LaneUrgent }

// namesWarning reports whether a name alone makes a file urgent. GTS-FTP gives urgent files the endings .ua and .ub.
func namesWarning(c *catalog.Catalog, n fileName) bool {
	extension := path.Ext(n.unpacked)
	return extension == ".UA" || extension == ".UB" || isUrgent(c.ByHeading(n.heading.kind))
}

// holdsWarning reports whether any bulletin of a body, or its XML root, has a code of the urgent lane.
func holdsWarning(c *catalog.Catalog, body []byte) bool {
	if !isGTSFTP(body) {
		return partHoldsWarning(c, body)
	}
	// A record need not end in a line end, so each is looked at apart.
	for {
		length, ok := recordLength(body)
		if !ok || length > len(body)-recordHead {
			return partHoldsWarning(c, body)
		}
		if partHoldsWarning(c, body[recordHead:recordHead+length]) {
			return true
		}
		body = body[recordHead+length:]
	}
}

func partHoldsWarning(c *catalog.Catalog, part []byte) bool {
	for _, line := range lines(part) {
		if h, ok := parseHeadingLine(line); ok && isUrgent(c.ByHeading(h.kind)) {
			return true
		}
	}
	_, content := parseHeading(part)
	return isUrgent(c.ByRoot(parseDocument(content).root))
}

// packsWarning reports whether a small compressed file holds a warning.
func packsWarning(c *catalog.Catalog, body []byte) bool {
	for _, content := range peek(body) {
		if holdsWarning(c, content) {
			return true
		}
	}
	return false
}
