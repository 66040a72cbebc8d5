// Package stationlist reads the station list: who owes which data, and when.
package stationlist

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/metrelay/metrelay/internal/program/when"
)

// Station is one station, or one sender of files that cover many.
type Station struct {
	ID      string  `json:"id"`
	Name    string  `json:"name,omitempty"`
	Centre  string  `json:"centre,omitempty"`
	Lat     float64 `json:"lat"`
	Lon     float64 `json:"lon"`
	Located bool    `json:"located"`
	// WIGOS are the identifiers, other than ID, under which its reports may come.
	WIGOS []string `json:"wigos,omitempty"`
	// Via is the sender in whose many-station files alone this station reports.
	Via     string      `json:"via,omitempty"`
	Duties  []Duty      `json:"duties"`
	Excused []when.Span `json:"excused,omitempty"`

	others []cell
}

var radarID = regexp.MustCompile(`^Z[9A-Z]\d{3}$`)

// IsRadar reports whether the identifier is a radar's, such as Z9591.
func (s *Station) IsRadar() bool { return radarID.MatchString(s.ID) }

// Duty is data that a station owes.
type Duty struct {
	// Code is empty when the row names no data.
	Code string `json:"code"`
	// Topic is empty when the duty holds wherever the code is carried.
	Topic  string    `json:"topic,omitempty"`
	During when.Span `json:"during"`
}

type cell struct{ heading, text string }

// Value returns "name", "centre", "lat", "lon", "elevation", or any other column by its heading.
func (s *Station) Value(column string) (string, bool) {
	switch {
	case s == nil:
		return "", false
	case column == colName:
		return s.Name, s.Name != ""
	case column == colCentre:
		return s.Centre, s.Centre != ""
	case column == colLat:
		return strconv.FormatFloat(s.Lat, 'f', -1, 64), s.Located
	case column == colLon:
		return strconv.FormatFloat(s.Lon, 'f', -1, 64), s.Located
	}
	for _, c := range s.others {
		if c.heading == column {
			return c.text, true
		}
	}
	return "", false
}

// List is a station list. It does not change once read, and a nil List is empty.
type List struct {
	all     []*Station
	byID    map[string]*Station
	aliases map[string]string // from a WIGOS identifier to its station
	others  []string

	path   string
	sheets []Sheet
	codes  []codeUse
}

// All returns the stations in the order of the file.
func (l *List) All() []*Station {
	if l == nil {
		return nil
	}
	return l.all
}

// Find returns the station with that identifier or WIGOS identifier, or nil.
func (l *List) Find(id string) *Station {
	if l == nil {
		return nil
	}
	if s := l.byID[id]; s != nil {
		return s
	}
	return l.byID[l.aliases[id]]
}

// Columns returns the names that Station.Value knows.
func (l *List) Columns() []string {
	if l == nil {
		return nil
	}
	return slices.Concat([]string{colName, colCentre, colLat, colLon}, l.others)
}
