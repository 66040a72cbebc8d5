package stations

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/width"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/when"
)

var (
	stationID   = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z_-]{2,63}$`)
	asNumber    = regexp.MustCompile(`^(\d\d?)[,. ]?(\d{3})(?:[.,]0{1,2})?$`)
	dataCode    = regexp.MustCompile(`^[A-Z]\.\d{4}\.\d{4}\.[A-Z]\d{3}$`)
	separators  = regexp.MustCompile(`[\s,;|/、､]+`)
	sexagesimal = regexp.MustCompile(`^(\d{1,3}(?:\.\d+)?)(?:[°º度: -]+(?:(\d\d?(?:\.\d+)?)(?:['′’分: -]+(?:(\d\d?(?:\.\d+)?)["″”秒'′]*)?)?)?)?$`)
	runTogether = regexp.MustCompile(`^(\d{2,3})(\d\d)(\d\d)?$`)
	serialDate  = regexp.MustCompile(`^\d{5}(\.\d+)?$`)
	periodBreak = regexp.MustCompile(`[;,\n、､]+`)
	periodDash  = regexp.MustCompile(`\s*(?:~|\.\.|--|—+|–|至|到|\sto\s|\s-\s)\s*`)
)

func normal(text string) string { return strings.ToUpper(width.Fold.String(text)) }

// ParseID reads a station, and undoes what a spreadsheet does to a number: 01001 becomes 1001, and 58847 becomes 58,847 or 58847.0.
func ParseID(text string) (string, error) {
	id := strings.Trim(normal(text), `'="`)
	if m := asNumber.FindStringSubmatch(id); m != nil {
		return fmt.Sprintf("%05s", m[1]+m[2]), nil
	}
	if !stationID.MatchString(id) {
		return "", fmt.Errorf("%q is not a station, such as 58847 or F1001", text)
	}
	return id, nil
}

func parseCentre(text string) (string, error) {
	if code := centreOf(text); code != "" {
		return code, nil
	}
	if code := normal(text); envelope.IsCentre(code) {
		return code, nil
	}
	return "", fmt.Errorf("%q is not a centre, such as BEFZ or 福建", text)
}

func parseCodes(text string) ([]string, error) {
	codes := strings.Fields(separators.ReplaceAllString(normal(text), " "))
	for _, code := range codes {
		if !dataCode.MatchString(code) {
			return nil, fmt.Errorf("%q is not a data code, such as A.0001.0044.R001", code)
		}
	}
	return codes, nil
}

// parseDegrees reads 26.08, 26°04′48″N, 北纬26度05分, and 2605 or 260448 as in the WMO's lists.
func parseDegrees(text string, limit float64, positive, negative string) (float64, error) {
	s := strings.NewReplacer(",", ".", "−", "-").Replace(normal(text))
	sign := 1.0
	if strings.HasPrefix(s, "-") || strings.ContainsAny(s, negative) {
		sign = -1
	}
	s = strings.Trim(s, positive+negative+"纬经+- ")
	parts := runTogether.FindStringSubmatch(s)
	if len(s) == 6 && parts != nil {
		parts = []string{s, s[:2], s[2:4], s[4:]}
	} else if parts == nil {
		parts = sexagesimal.FindStringSubmatch(s)
	}
	if parts != nil {
		var n [3]float64
		for i := range n {
			n[i], _ = strconv.ParseFloat(parts[i+1], 64) // An absent part is 0.
		}
		if degrees := n[0] + n[1]/60 + n[2]/3600; degrees <= limit && n[1] < 60 && n[2] < 60 {
			return sign * math.Round(degrees*1e6) / 1e6, nil
		}
	}
	return 0, fmt.Errorf("%q is not an angle up to %v°, such as 26.08 or 26°04′48″", text, limit)
}

// parseTime also reads the day count that a workbook holds for a date.
func parseTime(text string, zone *time.Location) (when.Span, error) {
	if serialDate.MatchString(text) {
		days, _ := strconv.ParseFloat(text, 64)
		t, err := excelize.ExcelDateToTime(days, false)
		if err != nil {
			return when.Span{}, err
		}
		text = t.Round(time.Minute).Format("2006-01-02 15:04")
	}
	// Spreadsheets write a bare date with a midnight after it, and the whole day is still meant.
	for _, midnight := range []string{" 00:00:00", "T00:00:00", " 00:00", " 0:00"} {
		text = strings.TrimSuffix(text, midnight)
	}
	return when.Parse(text, time.Now().In(zone))
}

// parsePeriods reads "2027-01-02; 2027-02-01 08:00 ~ 2027-02-03 20:00". Both ends are inside the period, and
// one with nothing after the dash is still running.
func parsePeriods(text string, zone *time.Location) ([]when.Span, error) {
	var periods []when.Span
	for _, part := range periodBreak.Split(strings.Trim(width.Fold.String(text), ";, "), -1) {
		ends := periodDash.Split(strings.TrimSpace(part), 2)
		period, err := parseTime(ends[0], zone)
		if err == nil && len(ends) == 2 {
			var last when.Span
			if ends[1] != "" {
				last, err = when.Parse(ends[1], period.Start.In(zone))
			}
			period.End = last.End
		}
		if err != nil {
			return nil, fmt.Errorf("%w; a period is START ~ END", err)
		}
		if backwards(period) {
			return nil, fmt.Errorf("%q ends before it starts", part)
		}
		periods = append(periods, period)
	}
	return periods, nil
}

func backwards(s when.Span) bool { return !s.End.IsZero() && !s.End.After(s.Start) }
