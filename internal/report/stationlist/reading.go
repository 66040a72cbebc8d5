package stationlist

import (
	"fmt"

	"github.com/metrelay/metrelay/internal/report/catalog"
)

// Sheet says how a text file, or one sheet of a workbook, was read.
type Sheet struct {
	Name    string          `json:"name,omitempty"`
	Columns []ColumnReading `json:"columns"`
	Skipped []Skipped       `json:"skipped"`
	// PassedOver is the reason why none of the sheet was read.
	PassedOver string `json:"passed_over,omitempty"`
}

// ColumnReading says how one column was understood.
type ColumnReading struct {
	Heading string `json:"heading"`
	// Meaning is the manual's name for the column, "other" if it is only kept for filters, or "none" if it is not kept.
	Meaning string `json:"meaning"`
	Values  int    `json:"values"`
	// Note says what was concluded beyond the meaning of the heading.
	Note string `json:"note,omitempty"`
}

// Skipped is a row that is not empty and gives no station.
type Skipped struct {
	Row    int    `json:"row"`
	Reason string `json:"reason"`
	Text   string `json:"text"`
}

// Sheets says how the list was read.
func (l *List) Sheets() []Sheet { return l.sheets }

// codeUse is where a data code first stands.
type codeUse struct {
	code, sheet string
	row         int
}

// CheckCodes refuses a data code that the catalog lacks: it has no schedule, so its reports would never be missed.
func (l *List) CheckCodes(c *catalog.Catalog) error {
	for _, use := range l.codes {
		if c.Has(use.code) {
			continue
		}
		place := fmt.Sprintf("row %d", use.row)
		if use.sheet != "" {
			place = fmt.Sprintf("sheet %q: %s", use.sheet, place)
		}
		return fmt.Errorf("station list %s: %s: the catalog has no data code %s: correct it, or add it to the catalog",
			l.path, place, use.code)
	}
	return nil
}
