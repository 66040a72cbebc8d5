package stations

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/metrelay/metrelay/internal/when"
)

var (
	blank   = regexp.MustCompile(`(?i)^(-*|—+|/|#?n/?a|null|none|nan|无)$`)
	summary = regexp.MustCompile(`(?i)^(#|(totals?|notes?|source)\b|合计|总计|共|注|备注|说明|制表)`)
	rowLike = regexp.MustCompile(`\n(.*[,;\t|])?"?[0-9A-Z]\d{4}"?[,;\t|]`)
)

// table turns the rows of one sheet into stations. Rows above the heading are its title.
type table struct {
	list    *List
	columns []column
	heading []string
}

func (t *table) add(line int, row []string) error {
	for i := range row {
		row[i] = strings.Trim(row[i], " \t\n\u00a0\u3000\ufeff\u200b")
	}
	var err error
	switch {
	case t.columns == nil && line <= maxTitleRows && isHeading(row):
		err = t.setHeading(row)
	case t.columns != nil && !slices.Equal(row, t.heading):
		err = t.addRow(row)
	}
	if err != nil {
		return fmt.Errorf("row %d: %w", line, err)
	}
	return nil
}

func (t *table) setHeading(row []string) error {
	t.columns, t.heading = newColumns(row), row
	for i, c := range t.columns {
		if first := find(t.columns, c.name); first < i && c.name != "" {
			return fmt.Errorf("columns %q and %q mean the same: rename one", t.columns[first].heading, c.heading)
		}
	}
	return nil
}

// entry is what one row says.
type entry struct {
	Station
	hasLat, hasLon bool
	codes          []string
	duty           Duty
	excuse         when.Span
	province       string
}

func (t *table) addRow(row []string) error {
	first := slices.IndexFunc(row, func(s string) bool { return s != "" && !blank.MatchString(s) })
	if first < 0 {
		return nil
	}
	if id := find(t.columns, colID); summary.MatchString(row[first]) && (id >= len(row) || !stationID.MatchString(row[id]) || id == first) {
		return nil
	}
	var e entry
	for i, text := range row {
		switch {
		case text == "" || blank.MatchString(text):
		case rowLike.MatchString(text):
			return errors.New("a quote is opened and not closed")
		case i >= len(t.columns):
			return fmt.Errorf("%q stands beyond the last heading: put quotes around a value that holds the separator", text)
		default:
			if err := e.set(t.columns[i], text); err != nil {
				return fmt.Errorf("column %q: %w", t.columns[i].heading, err)
			}
		}
	}
	switch {
	case e.ID == "":
		return fmt.Errorf("it has %q but no station: fill the station in on every row, also under merged cells", row[first])
	case e.hasLat != e.hasLon:
		return fmt.Errorf("station %s has only one of latitude and longitude", e.ID)
	case backwards(e.duty.During) || backwards(e.excuse):
		return fmt.Errorf("station %s has a period that ends before it starts", e.ID)
	}
	return t.list.merge(&e)
}

func (e *entry) set(c column, text string) (err error) {
	var span when.Span
	switch c.name {
	case "":
	case colID:
		e.ID, err = ParseID(text)
	case colName:
		e.Name = text
	case colCentre:
		e.Centre, err = parseCentre(text)
	case colLat:
		e.hasLat = true
		e.Lat, err = parseDegrees(text, 90, "N北", "S南")
	case colLon:
		e.hasLon = true
		e.Lon, err = parseDegrees(text, 180, "E东", "W西")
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
		e.duty.During.End = span.End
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
	return nil
}
