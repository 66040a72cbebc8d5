package stationlist

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	blank   = regexp.MustCompile(`(?i)^(-*|—+|/|#?n/?a|null|none|nan|无)$`)
	summary = regexp.MustCompile(`(?i)^(#|(totals?|notes?|source)\b|合计|总计|共|注|备注|说明|制表)`)
	totals  = regexp.MustCompile(`(?i)^([合总小共]\s*计|总数|(sub|grand )?totals?)\s*:?$`)
	rowLike = regexp.MustCompile(`\n(.*[,;\t|])?"?[0-9A-Z]\d{4}"?[,;\t|]`)
)

// table turns the rows of one sheet into stations. Rows above the heading are its title. It gathers the rows first,
// since what a column means can depend on all of its values.
type table struct {
	list    *List
	sheet   Sheet
	spaced  bool // spaces separate the columns
	columns []column
	heading row
	rows    []row
}

type row struct {
	number int
	cells  []string
}

func newSheet(name string) Sheet {
	return Sheet{Name: name, Columns: []ColumnReading{}, Skipped: []Skipped{}}
}

func isBlank(text string) bool { return text == "" || blank.MatchString(text) }

func startsTable(cells []string, spaced bool) bool {
	return isHeading(cells) && (!spaced || knownColumns(cells) > 1)
}

// add takes the sheet's next row.
func (t *table) add(number int, cells []string) {
	for i := range cells {
		cells[i] = strings.Trim(cells[i], " \t\n\u00a0\u3000\ufeff\u200b")
	}
	r := row{number, cells}
	switch {
	case r.first() < 0:
	case t.columns == nil && number <= maxTitleRows && startsTable(cells, t.spaced):
		t.columns, t.heading = newColumns(cells), r
	case t.columns == nil:
		t.skip(r, "a title")
	case slices.Equal(cells, t.heading.cells):
		t.skip(r, "the heading again")
	case t.isTotals(r):
		t.skip(r, "totals")
	case t.isNote(r):
		t.skip(r, "a note")
	default:
		t.rows = append(t.rows, r)
	}
}

// first returns the place of the first cell that holds something, or -1.
func (r row) first() int {
	return slices.IndexFunc(r.cells, func(text string) bool { return !isBlank(text) })
}

// isTotals looks for the word up to the station and name columns. The number beside it may look like a station.
func (t *table) isTotals(r row) bool {
	last := max(r.first(), slices.IndexFunc(t.columns, column.identifies), find(t.columns, colName))
	return slices.ContainsFunc(r.cells[:min(last+1, len(r.cells))], func(text string) bool {
		return totals.MatchString(normal(text))
	})
}

// isNote is false for a station whose name starts as a note does.
func (t *table) isNote(r row) bool {
	first := r.first()
	if !summary.MatchString(r.cells[first]) {
		return false
	}
	for i, c := range t.columns[:min(len(t.columns), len(r.cells))] {
		if i != first && c.identifies() && (stationID.MatchString(r.cells[i]) || isWIGOS(r.cells[i])) {
			return false
		}
	}
	return true
}

func (t *table) skip(r row, reason string) {
	text := strings.Join(strings.Fields(strings.Join(r.cells, " ")), " ")
	t.sheet.Skipped = append(t.sheet.Skipped, Skipped{Row: r.number, Reason: reason, Text: text})
}

func (t *table) passOver(reason string) {
	sheet := newSheet(t.sheet.Name)
	sheet.PassedOver = reason
	t.list.sheets = append(t.list.sheets, sheet)
}

// finish adds the sheet's stations to the list.
func (t *table) finish() error {
	t.chooseStation()
	t.chooseAngleUnits()
	if err := t.checkHeading(); err != nil {
		return fmt.Errorf("row %d: %w", t.heading.number, err)
	}
	for _, r := range t.rows {
		if err := t.addRow(r); err != nil {
			return fmt.Errorf("row %d: %w", r.number, err)
		}
	}
	for i := range t.columns {
		t.sheet.Columns = append(t.sheet.Columns, t.describe(i))
	}
	t.list.sheets = append(t.list.sheets, t.sheet)
	return nil
}

func (t *table) checkHeading() error {
	for i, c := range t.columns {
		mayRepeat := c.name == colUnused || c.name == colWIGOS || c.name == colTo
		if first := find(t.columns, c.name); first < i && !mayRepeat {
			return fmt.Errorf("columns %q and %q mean the same: rename one", t.columns[first].heading, c.heading)
		}
	}
	return nil
}

func (t *table) describe(i int) ColumnReading {
	c, values := t.columns[i], t.values(i)
	reading := ColumnReading{Heading: c.heading, Meaning: c.meaning(), Values: len(values), Note: c.note}
	var unread []string
	switch c.name {
	case colProvince:
		unread = slices.DeleteFunc(values, func(text string) bool { return centreOf(text) != "" })
	case colWIGOS:
		unread = slices.DeleteFunc(values, isWIGOS)
	}
	if len(unread) > 0 {
		reading.Note = fmt.Sprintf("%d not understood, such as %q", len(unread), unread[0])
	}
	return reading
}

func (t *table) addRow(r row) error {
	if t.spaced && len(r.cells) != len(t.columns) {
		return fmt.Errorf(`it has %d values under %d headings: write "-" for none, and quote a value that has spaces`,
			len(r.cells), len(t.columns))
	}
	e, err := t.parseRow(r)
	if err != nil {
		return err
	}
	if e.ID == "" && len(e.WIGOS) > 0 {
		e.ID = e.WIGOS[0]
	}
	switch {
	case e.ID == "":
		return fmt.Errorf("it has %q but no station: fill the station in on every row, also under merged cells",
			r.cells[r.first()])
	case e.hasLat != e.hasLon:
		return fmt.Errorf("station %s has only one of latitude and longitude", e.ID)
	case backwards(e.duty.During) || backwards(e.excuse):
		return fmt.Errorf("station %s has a period that ends before it starts", e.ID)
	}
	for _, code := range e.codes {
		if !slices.ContainsFunc(t.list.codes, func(use codeUse) bool { return use.code == code }) {
			t.list.codes = append(t.list.codes, codeUse{code, t.sheet.Name, r.number})
		}
	}
	return t.list.merge(e)
}

func (t *table) parseRow(r row) (*entry, error) {
	var e entry
	for i, text := range r.cells {
		switch {
		case isBlank(text):
		case rowLike.MatchString(text):
			return nil, errors.New("a quote is opened and not closed")
		case i >= len(t.columns):
			return nil, fmt.Errorf(
				"%q stands beyond the last heading: put quotes around a value that holds the separator", text)
		default:
			if err := e.set(t.columns[i], text); err != nil {
				return nil, fmt.Errorf("column %q: %w", t.columns[i].heading, err)
			}
		}
	}
	return &e, nil
}
