package identify

import (
	"regexp"
	"time"
)

// lead is how far into a file a heading or the first BUFR message may start.
const lead = 128

// headingLine allows for what precedes a heading: a byte order mark, a GTS-FTP record's length, SOH or ZCZC, and a
// sequence number.
var headingLine = regexp.MustCompile(
	`^\x{feff}?[\x01\s\d]*(?:(?i:ZCZC)[^\r\n]*\s+)?([A-Z]{4}\d\d) +[A-Z0-9]{4} +(\d{6})(?: +([A-Z]{3}))? *[\r\n]`)

// heading is a GTS bulletin's abbreviated heading, TTAAii CCCC YYGGgg [BBB].
type heading struct{ kind, dayTime, mark string }

func parseHeading(body []byte) heading {
	m := headingLine.FindSubmatch(body[:min(len(body), lead)])
	if m == nil {
		return heading{}
	}
	return heading{kind: string(m[1]), dayTime: string(m[2]), mark: string(m[3])}
}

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
