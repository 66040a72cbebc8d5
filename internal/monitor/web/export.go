package web

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/program/answer"
)

// A sheet is a heading and rows of texts, numbers and nils, in the form that excelize takes.
type sheet = iter.Seq[[]any]

// exported serves a result as JSON, or as a CSV or Excel file.
func exported[T any](s *Server, toSheet func(T) (rows sheet, count int), to func(question) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var result T
		q, err := s.ask(r)
		if err == nil {
			result, err = to(q)
		}
		rows, count := toSheet(result)
		if err == nil && q.file() != "" && q.Limit == api.MaxRows && count-q.Offset > api.MaxRows {
			err = answer.Invalid(fmt.Errorf("the file would have %d rows, and the limit is %d: "+
				"ask for a shorter period, or one centre or code", count-q.Offset, api.MaxRows))
		}
		name := path.Base(r.URL.Path) + "." + q.file()
		switch {
		case err != nil:
			answer.Error(w, err)
		case q.file() == "csv":
			attach(w, name, "text/csv; charset=utf-8")
			err = writeCSV(w, rows)
		case q.file() == "xlsx":
			attach(w, name, "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet")
			err = writeWorkbook(w, rows)
		default:
			answer.JSON(w, http.StatusOK, result)
		}
		if err != nil && w.Header().Get("Content-Disposition") != "" {
			panic(http.ErrAbortHandler) // The client must not take half a file for a whole one.
		}
	})
}

func tableSheet(t api.Table) (sheet, int) {
	return func(yield func([]any) bool) {
		rate := func(r *float64) any {
			if r == nil {
				return nil
			}
			return *r
		}
		// Only stations have a name and a centre.
		line := func(key, name, centre string, rest ...any) bool {
			if t.By == "station" {
				rest = append([]any{name, centre}, rest...)
			}
			return yield(append([]any{key}, rest...))
		}
		more := line(t.By, "name", "centre", "expected", "arrived", "on_time", "late", "missing", "corrected",
			"repeated", "arrival_rate", "on_time_rate", "local", "local_on_time")
		for _, r := range append(t.Rows, t.Total) {
			more = more &&
				line(r.Key, r.Name, r.Centre, r.Expected, r.Arrived, r.OnTime, r.Late, r.Missing, r.Corrected,
					r.Repeated, rate(r.ArrivalRate), rate(r.OnTimeRate), r.Local, r.LocalOnTime)
		}
	}, t.Count
}

// missingSheet starts with the columns that [api.ReadGaps] reads.
func missingSheet(m api.Missing) (sheet, int) {
	return func(yield func([]any) bool) {
		more := yield([]any{"station", "code", "time", "centre", "name", "cause"})
		for _, g := range m.Reports {
			more = more &&
				yield([]any{g.Station, g.Code, g.Time.Format(time.RFC3339), g.Centre, g.Name, string(g.Cause)})
		}
	}, m.Count
}

// writeCSV starts with the mark by which Excel knows UTF-8, and keeps a spreadsheet from running a sender's text as a
// formula.
func writeCSV(w io.Writer, rows sheet) error {
	if _, err := io.WriteString(w, "\ufeff"); err != nil {
		return err
	}
	// Where a spreadsheet parts fields at a semicolon or a tab, text after one would start a cell.
	defuse := strings.NewReplacer(";", "；", "\t", " ", "\r", " ", "\n", " ")
	out := csv.NewWriter(w)
	for row := range rows {
		fields := make([]string, len(row))
		for i, value := range row {
			if text, ok := value.(string); ok {
				if fields[i] = defuse.Replace(text); strings.IndexAny(strings.TrimSpace(fields[i]), "=+-@") == 0 {
					fields[i] = "'" + fields[i]
				}
			} else if value != nil {
				fields[i] = fmt.Sprint(value)
			}
		}
		if err := out.Write(fields); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// writeWorkbook stores text as text, which a spreadsheet never runs.
func writeWorkbook(w io.Writer, rows sheet) error {
	book := excelize.NewFile()
	defer book.Close()
	out, err := book.NewStreamWriter(book.GetSheetName(0))
	if err != nil {
		return err
	}
	err = errors.Join(out.SetColWidth(1, 14, 16),
		out.SetPanes(&excelize.Panes{Freeze: true, YSplit: 1, TopLeftCell: "A2", ActivePane: "bottomLeft"}))
	if err != nil {
		return err
	}
	n := 0
	for row := range rows {
		n++
		if err := out.SetRow(fmt.Sprint("A", n), row); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return book.Write(w)
}
