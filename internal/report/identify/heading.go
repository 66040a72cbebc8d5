package identify

import (
	"bytes"
	"iter"
	"regexp"
	"time"
)

const (
	// lead is how far after the start, or after the heading, the first BUFR message may start.
	lead = 128
	// headingReach is how far into a file its heading may start. It leaves room for AFTN's address lines.
	headingReach = 512
	// maxHeadingLine is how much of a line is looked at.
	maxHeadingLine = 128
)

var (
	// headingStart allows for senders who leave out ii, or write it with one digit.
	headingStart = regexp.MustCompile(`^([A-Z]{4}\d{0,2}) +([A-Z0-9]{4}) +(\d{6})(?:\D|$)`)
	headingMark  = regexp.MustCompile(`^ *([A-Z]{3})\s*$`)
)

// heading is a GTS bulletin's abbreviated heading, TTAAii CCCC YYGGgg [BBB].
type heading struct{ kind, dayTime, mark string }

// parseHeading finds the first line that is a heading, whatever a network has put before it. It also returns what
// follows that line, or the whole body if there is no heading.
func parseHeading(body []byte) (heading, []byte) {
	for start, line := range lines(body) {
		if start > headingReach {
			break
		}
		if h, ok := parseHeadingLine(line); ok {
			end := start + min(len(line), maxHeadingLine)
			return h, bytes.TrimLeft(body[end:], blank)
		}
		if startsContent(line) {
			break
		}
	}
	return heading{}, body
}

func startsContent(line []byte) bool {
	line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	return bytes.HasPrefix(line, []byte("<")) || bytes.HasPrefix(line, []byte("GRIB")) || findBUFR(line, lead) >= 0
}

// lines yields each line that is not empty, with its offset. A line ends in LF or CR.
func lines(body []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		start := 0
		for part := range bytes.SplitSeq(body, []byte("\n")) {
			for line := range bytes.SplitSeq(part, []byte("\r")) {
				if len(line) > 0 && !yield(start, line) {
					return
				}
				start += len(line) + 1
			}
		}
	}
}

// parseHeadingLine allows for what shares a heading's line: a byte order mark, control characters, a length or a
// sequence number, and ZCZC.
func parseHeadingLine(line []byte) (heading, bool) {
	line = bytes.TrimPrefix(line[:min(len(line), maxHeadingLine)], []byte(byteOrderMark))
	for len(line) > 0 && (line[0] <= ' ' || line[0] == '*' || '0' <= line[0] && line[0] <= '9') {
		line = line[1:]
	}
	if len(line) < 4 || !bytes.EqualFold(line[:4], []byte("ZCZC")) {
		return matchHeading(line)
	}
	for more := true; more; {
		_, line, more = bytes.Cut(line, []byte(" "))
		if h, ok := matchHeading(line); ok {
			return h, true
		}
	}
	return heading{}, false
}

func matchHeading(line []byte) (heading, bool) {
	if !mayBeHeading(line) {
		return heading{}, false
	}
	at := headingStart.FindSubmatchIndex(line)
	if at == nil {
		return heading{}, false
	}
	h := heading{kind: string(line[:at[3]]), dayTime: string(line[at[6]:at[7]])}
	if m := headingMark.FindSubmatch(line[at[7]:]); m != nil {
		h.mark = string(m[1])
	}
	return h, true
}

// mayBeHeading spares most lines of a long file the regular expression. It also refuses a word that numbers follow,
// which would pass for a heading without ii.
func mayBeHeading(line []byte) bool {
	if len(line) < len("TTAA CCCC YYGGgg") || !isCapital(line[0]) || !isCapital(line[3]) {
		return false
	}
	if line[4] != ' ' {
		return !isCapital(line[4])
	}
	centre := bytes.TrimLeft(line[4:], " ")
	return len(centre) > 0 && isCapital(centre[0])
}

func isCapital(b byte) bool { return 'A' <= b && b <= 'Z' }

// time finds the year and month that a heading lacks: the last that fit before filed. Soundings and forecasts are
// filed somewhat ahead of their nominal time.
func (h heading) time(filed time.Time) time.Time {
	if h.dayTime == "" || filed.IsZero() {
		return time.Time{}
	}
	latest := filed.UTC().Add(12 * time.Hour)
	for back := range time.Month(3) {
		month := time.Date(latest.Year(), latest.Month()-back, 1, 0, 0, 0, 0, time.UTC)
		if t, err := time.Parse("200601021504", month.Format("200601")+h.dayTime); err == nil && !t.After(latest) {
			return t
		}
	}
	return time.Time{}
}
