package match

import (
	"math"
	"strconv"

	"github.com/metrelay/metrelay/envelope"
)

type source uint8

const (
	fromContract source = iota // TYPE, IIIII, ...
	fromKey                    // Key
	fromExtra                  // header["Name"]
	fromStation                // station.lat
)

// An attribute is something that a filter reads.
type attribute struct {
	source source
	field  int // the place among envelope.HeaderNames, for fromContract
	name   string
}

// A subject is the report being matched.
type subject struct {
	report   *envelope.Report
	headers  [envelope.HeaderCount]*string
	stations Lookup

	// Many areas ask for the same two coordinates, so the first few numbers are parsed once.
	numbers [4]parsed
	count   int
}

type parsed struct {
	attribute attribute
	value     float64
}

// text is "" for what is absent.
func (s *subject) text(a *attribute) string {
	switch {
	case a.source == fromContract:
		return *s.headers[a.field]
	case a.source == fromKey:
		return s.report.Key
	case a.source == fromExtra:
		return s.report.Get(a.name)
	case s.stations == nil || s.report.Station == "":
		return ""
	default:
		return s.stations(s.report.Station, a.name)
	}
}

// number is NaN, which lies in no range, for what is absent or no number.
func (s *subject) number(a *attribute) float64 {
	for i := range s.count {
		if s.numbers[i].attribute == *a {
			return s.numbers[i].value
		}
	}
	value := toNumber(s.text(a))
	if s.count < len(s.numbers) {
		s.numbers[s.count] = parsed{*a, value}
		s.count++
	}
	return value
}

func toNumber(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(value, 0) {
		return math.NaN()
	}
	return value
}
