package when

import (
	"strings"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	now := time.Date(2027, 1, 2, 20, 30, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"2027-01-02T16:00:00+08:00": "01-02 08:00 1s",
		"2027-01-02t03:00:00-05:00": "01-02 08:00 1s",
		"2027-01-02T08:00Z":         "01-02 08:00 1m0s",
		" 2027/1/2  8:00 ":          "01-02 08:00 1m0s",
		"2027-01-02 16：00 BJT":      "01-02 08:00 1m0s",
		"2027年1月2日16时(北京时)":         "01-02 08:00 1h0m0s",
		"2027010208":                "01-02 08:00 1h0m0s",
		"20270102080000":            "01-02 08:00 1s",
		"2027-01-01 24:00":          "01-02 00:00 1m0s",
		"2027-01-12":                "01-12 00:00 24h0m0s",
		"2027-02":                   "02-01 00:00 672h0m0s",
		"08:00":                     "01-02 08:00 1m0s",
		"yesterday":                 "01-01 00:00 24h0m0s",
		"today 01:00 +08":           "01-02 17:00 1m0s",
		"2h":                        "01-02 18:30 0s",
		"now":                       "01-02 20:30 0s",
	} {
		span, err := Parse(text, now)
		if got := span.Start.Format("01-02 15:04 ") + span.End.Sub(span.Start).String(); err != nil || got != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", "01/02/2027", "2027-02-30", "2027-13", "2027-01-02 25:00", "2027-01-02 08:61", "soon",
	} {
		if _, err := Parse(text, now); err == nil || !strings.Contains(err.Error(), "year first") {
			t.Errorf("%q: got %v, want a refusal", text, err)
		}
	}
}
