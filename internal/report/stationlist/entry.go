package stationlist

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/metrelay/metrelay/internal/program/when"
)

// entry is what one row says.
type entry struct {
	Station
	hasLat, hasLon bool
	codes          []string
	duty           Duty
	excuse         when.Span
	province       string
}

func (e *entry) set(c column, text string) (err error) {
	var span when.Span
	switch c.name {
	case colUnused:
	case colWIGOS:
		e.WIGOS = append(e.WIGOS, parseWIGOS(text)...)
		e.others = append(e.others, cell{c.heading, text})
	case colID:
		e.ID, err = ParseID(text)
	case colName:
		e.Name = text
	case colCentre:
		e.Centre, err = parseCentre(text)
	case colLat:
		e.hasLat = true
		e.Lat, err = parseDegrees(text, c.dotMinutes, 90, "N北", "S南")
	case colLon:
		e.hasLon = true
		e.Lon, err = parseDegrees(text, c.dotMinutes, 180, "E东", "W西")
	case colData:
		e.codes, err = parseCodes(text)
	case colTopic:
		e.duty.Topic = strings.TrimPrefix(strings.ToUpper(text), "X.")
	case colVia:
		e.Via = strings.ToUpper(text)
	case colExcused:
		e.Excused, err = parsePeriods(text, c.zone)
	case colFrom, colTo, colExcuseOn, colExcuseOff:
		span, err = parseTime(text, c.zone)
		e.setBound(c.name, span)
	case colProvince:
		e.province = centreOf(text)
		fallthrough
	default:
		e.others = append(e.others, cell{c.name, text})
	}
	return err
}

func (e *entry) setBound(name string, span when.Span) {
	switch name {
	case colFrom:
		e.duty.During.Start = span.Start
	case colTo:
		// Of a duty's end and the station's closing date, the earlier holds.
		if end := e.duty.During.End; end.IsZero() || span.End.Before(end) {
			e.duty.During.End = span.End
		}
	case colExcuseOn:
		e.excuse.Start = span.Start
	case colExcuseOff:
		e.excuse.End = span.End
	}
}

// merge adds a row's duties and excuses to its station, which may have several rows.
func (l *List) merge(e *entry) error {
	s := l.byID[e.ID]
	if s == nil {
		s = &Station{ID: e.ID}
		l.byID[e.ID], l.all = s, append(l.all, s)
	}
	centre := cmp.Or(e.Centre, e.province)
	if s.Centre != "" && centre != "" && s.Centre != centre {
		return fmt.Errorf("station %s is listed under both %s and %s", s.ID, s.Centre, centre)
	}
	s.Name, s.Centre, s.Via = cmp.Or(s.Name, e.Name), cmp.Or(s.Centre, centre), cmp.Or(s.Via, e.Via)
	if e.hasLat {
		s.Lat, s.Lon, s.Located = e.Lat, e.Lon, true
	}
	if e.excuse != (when.Span{}) {
		e.Excused = append(e.Excused, e.excuse)
	}
	s.Excused, s.others = append(s.Excused, e.Excused...), append(s.others, e.others...)
	if len(e.codes) == 0 && (len(s.Duties) == 0 || len(e.Excused) == 0) {
		e.codes = []string{""}
	}
	for _, e.duty.Code = range e.codes {
		s.Duties = append(s.Duties, e.duty)
	}
	for _, c := range e.others {
		if !slices.Contains(l.others, c.heading) {
			l.others = append(l.others, c.heading)
		}
	}
	return l.addAliases(s, e.WIGOS)
}
