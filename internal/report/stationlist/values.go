package stationlist

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/width"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/program/when"
)

var (
	stationID   = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z_-]{2,63}$`)
	asNumber    = regexp.MustCompile(`^(\d\d?)[,. ]?(\d{3})(?:[.,]0{1,2})?$`)
	dataCode    = regexp.MustCompile(`^[A-Z]\.\d{4}\.\d{4}\.[A-Z]\d{3}$`)
	separators  = regexp.MustCompile(`[\s,;|/、､]+`)
	exponent    = regexp.MustCompile(`^\d(\.\d+)?E[+-]?\d\d?$`)
	serialDate  = regexp.MustCompile(`^\d{5}(\.\d+)?$`)
	periodBreak = regexp.MustCompile(`[;,\n、､]+`)
	periodDash  = regexp.MustCompile(`\s*(?:~|\.\.|--|—+|–|至|到|\sto\s|\s-\s)\s*`)
)

func normal(text string) string { return strings.ToUpper(width.Fold.String(text)) }

// withoutExponent turns a spreadsheet's 2.608E+01 into 26.08, and leaves any other text as it is.
func withoutExponent(text string) string {
	if !exponent.MatchString(text) {
		return text
	}
	value, _ := strconv.ParseFloat(text, 64) // The pattern admits only numbers.
	return strconv.FormatFloat(value, 'f', -1, 64)
}

// ParseID reads a station, and undoes what a spreadsheet does to a number: 01001 becomes 1001, and 58847 becomes 58,847
// or 58847.0.
func ParseID(text string) (string, error) {
	id := strings.Trim(normal(text), `'="`)
	if strings.Contains(id, "E+") { // 1E001 may be a station.
		id = withoutExponent(id)
	}
	id = wmoWIGOS.ReplaceAllString(id, "$1")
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
