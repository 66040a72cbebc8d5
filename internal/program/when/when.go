// Package when reads times as operators type them.
package when

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/width"
)

// Day is the length of a day in UTC and in Beijing, where clocks never change.
const Day = 24 * time.Hour

// Beijing is the zone of China's operators.
func Beijing() *time.Location { return time.FixedZone("BJT", 8*60*60) }

// Span is the period that a spelling names: "2027-01-02" is a whole day, and "2027-01-02 08:00" is that minute.
// End is the first instant after it.
type Span struct {
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
}

// Holds reports whether t is in the span. A zero Start or End leaves that side open.
func (s Span) Holds(t time.Time) bool {
	return !t.Before(s.Start) && (s.End.IsZero() || t.Before(s.End))
}

var (
	zoneSuffix = regexp.MustCompile(`\s*\(?(z|utc|gmt|世界时|bjt|beijing|北京时间?|\+\d\d(?::?\d\d)?)\)?$`)
	spelled    = regexp.MustCompile(`^(\d{4})[-/.年](\d\d?)(?:月?$|[-/.月](\d\d?)日?(?:[ ` +
		`t_]*(\d\d?)(?:[时点]?$|[:时点](\d\d)分?(?::?(\d\d)秒?(?:\.\d+)?)?))?)$`)
	packed = regexp.MustCompile(`^(\d{4})(\d\d)(?:(\d\d)(?:[ t_]?(\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.\d+)?)?)?)?)?$`)
	clock  = regexp.MustCompile(`^\d\d?:\d\d(:\d\d)?$`)
	ago    = regexp.MustCompile(`^-?(\d{1,5}) ?([smhd])(?: ago)?$`)
)

// Parse reads RFC 3339, "2027-01-02 08:00", "2027/1/2", "2027年1月2日8时", "2027010208", "2027-01", "08:00", "now",
// "today", "yesterday 08:00" and "2h" (ago). A time is in now's zone unless it ends in Z, UTC, BJT, 北京时 or an
// offset. The year must come first, as 01/02/2027 can be read in two ways.
func Parse(text string, now time.Time) (Span, error) {
	s := strings.ToLower(strings.Join(strings.Fields(width.Fold.String(text)), " "))
	if t, err := time.Parse(time.RFC3339, strings.ToUpper(s)); err == nil {
		return Span{t.UTC(), t.UTC().Add(time.Second)}, nil
	}
	if s == "now" {
		return Span{now.UTC(), now.UTC()}, nil
	}
	if m := ago.FindStringSubmatch(s); m != nil {
		unit := map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": Day}[m[2]]
		t := now.Add(-time.Duration(number(m[1])) * unit).UTC()
		return Span{t, t}, nil
	}
	if m := zoneSuffix.FindStringSubmatch(s); m != nil {
		s, now = strings.TrimSuffix(s, m[0]), now.In(zone(m[1]))
	}
	if clock.MatchString(s) {
		s = "today " + s
	}
	today, yesterday := now.Format(time.DateOnly), now.Add(-Day).Format(time.DateOnly)
	s = strings.NewReplacer("today", today, "今天", today, "yesterday", yesterday, "昨天", yesterday).Replace(s)
	for _, form := range []*regexp.Regexp{spelled, packed} {
		if m := form.FindStringSubmatch(s); m != nil {
			if span, ok := fromParts(m[1:], now.Location()); ok {
				return span, nil
			}
		}
	}
	return Span{}, fmt.Errorf("%q is not a time: write the year first, as in 2027-01-02 08:00 (UTC) or 2027-01-02 "+
		"16:00 BJT", text)
}

func zone(name string) *time.Location {
	switch {
	case name[0] == '+':
		digits := strings.ReplaceAll(name[1:], ":", "")
		return time.FixedZone(name, number(digits[:2])*3600+number(digits[2:])*60)
	case name[0] == 'b' || strings.HasPrefix(name, "北京"):
		return Beijing()
	}
	return time.UTC
}

// fromParts takes year, month, day, hour, minute and second, of which the last ones may be empty.
func fromParts(p []string, in *time.Location) (Span, bool) {
	month, day, hour, minute, second := number(p[1]), number(p[2]), number(p[3]), number(p[4]), number(p[5])
	if p[2] == "" {
		day = 1
	}
	date := time.Date(number(p[0]), time.Month(month), day, 0, 0, 0, 0, in)
	offset := time.Duration(hour*3600+minute*60+second) * time.Second
	if int(date.Month()) != month || date.Day() != day || offset > Day || minute > 59 || second > 59 {
		return Span{}, false
	}
	start := date.Add(offset)
	end := start.AddDate(0, 1, 0)
	for i, length := range []time.Duration{Day, time.Hour, time.Minute, time.Second} {
		if p[2+i] != "" {
			end = start.Add(length)
		}
	}
	return Span{start.UTC(), end.UTC()}, true
}

// number reads digits that a pattern has matched; none are 0.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
