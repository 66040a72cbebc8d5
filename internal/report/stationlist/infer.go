package stationlist

import (
	"math"
	"regexp"
	"slices"
	"strings"
)

// longColumn is the number of different angles from which fractions below .60 are no chance: 0.6^20 is 1 in 27,000.
const longColumn = 20

var (
	minutesUnit = regexp.MustCompile(`度\W?分|°\W?['′]|D\W?MM|DEG\w*\W?MIN|\bDMS?\b`)
	degreesUnit = regexp.MustCompile(`[(\[].*(度|°|DEG|DEC|十进制)`)
)

// values returns a column's cells that hold something.
func (t *table) values(column int) (values []string) {
	for _, r := range t.rows {
		if column < len(r.cells) && !isBlank(r.cells[column]) {
			values = append(values, r.cells[column])
		}
	}
	return values
}

// most reports whether more than half of a column's values pass a test.
func (t *table) most(column int, test func(string) bool) bool {
	values := t.values(column)
	all := len(values)
	return 2*len(slices.DeleteFunc(values, test)) < all
}

// chooseStation settles which column holds the station, where a list has several that might. With none, the WIGOS
// identifier gives it.
func (t *table) chooseStation() {
	several := 0
	for _, c := range t.columns {
		if c.identifies() && c.word != "id" {
			several++
		}
	}
	for i := range t.columns {
		if c := &t.columns[i]; several > 1 && c.name == colID && t.most(i, isWIGOS) {
			c.name, c.note = colWIGOS, "its values are WIGOS identifiers"
		}
	}
	hasWIGOS := find(t.columns, colWIGOS) >= 0
	if i := find(t.columns, colID); i >= 0 && hasWIGOS && t.most(i, hasNoDigit) {
		c := &t.columns[i]
		c.name, c.note = colName, "its values are names"
		if find(t.columns, colName) != i || find(t.columns[i+1:], colName) >= 0 {
			c.name = colUnused
		}
	}
	for _, word := range strings.Fields(otherStationHeadings) {
		i := slices.IndexFunc(t.columns, func(c column) bool { return c.word == word })
		if i >= 0 && find(t.columns, colID) < 0 && (!hasWIGOS || t.most(i, isFullStation)) {
			t.columns[i].name = colID
		}
	}
}

// angles is what the values of a latitude or longitude column suggest.
type angles struct {
	// belowSixty says that the column is long, and that every fraction could be minutes.
	belowSixty bool
	// severalDegrees says that the gap from .60 to .99 lies among the values. In one small district it need not.
	severalDegrees bool
}

func surveyAngles(values []string) angles {
	different, degrees := map[float64]bool{}, map[float64]bool{}
	for _, text := range values {
		number, _ := bareAngle(text, "NE北东", "SW南西")
		if !strings.Contains(number, ".") {
			continue
		}
		angle, ok := readDotMinutes(number)
		if !ok {
			return angles{}
		}
		different[angle], degrees[math.Floor(angle)] = true, true
	}
	return angles{len(different) >= longColumn, len(degrees) > 1}
}

// chooseAngleUnits settles whether 25.58 is 25.58° or 25°58′: by the heading, else by the values.
func (t *table) chooseAngleUnits() {
	var doubtful []*column
	evident := false
	for i := range t.columns {
		c := &t.columns[i]
		switch heading := normal(c.heading); {
		case c.name != colLat && c.name != colLon:
		case minutesUnit.MatchString(heading):
			c.dotMinutes, c.note, evident = true, "read as degrees.minutes, as its heading says", true
		case !degreesUnit.MatchString(heading):
			if a := surveyAngles(t.values(i)); a.belowSixty {
				doubtful, evident = append(doubtful, c), evident || a.severalDegrees
			}
		}
	}
	for _, c := range doubtful {
		c.dotMinutes = evident
		if evident {
			c.note = `read as degrees.minutes, as no fraction reaches .60; if it is decimal, add "(deg)" to the heading`
		} else {
			c.note = `read as decimal degrees, though no fraction reaches .60; if not, add "(dd.mm)" to the heading`
		}
	}
}
