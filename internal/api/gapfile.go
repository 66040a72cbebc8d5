package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/metrelay/metrelay/internal/program/when"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

var (
	// gapLine starts with station, code, time and centre, as in the table and the CSV file, whichever separator a
	// spreadsheet saved.
	gapLine = regexp.MustCompile(`^[\s"']*([\w-]+)[\s,;"]+(\w+(?:\.\w+){3})[\s,;"]+([^,;\t"]+?)(?:(?:[,;\t"]|  ` +
		`)[\s,;"]*([A-Z]{4}\b)?|\s*$)`)
	codeWord = regexp.MustCompile(`\w\.\d{4}\.\d{4}\.\w+`)
)

// ReadGaps reads what "metctl missing" wrote: its CSV file, its table or its JSON. Times with no zone are UTC.
func ReadGaps(from io.Reader) ([]Gap, error) {
	data, err := io.ReadAll(transform.NewReader(from, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	text := strings.ReplaceAll(string(data), "\r", "\n")
	var missing struct {
		Reports []Gap `json:"reports"`
	}
	switch {
	case strings.HasPrefix(text, "PK\x03\x04"):
		return nil, errors.New("it is a workbook: save it as CSV")
	case strings.HasPrefix(strings.TrimSpace(text), "{"):
		if err := json.Unmarshal(data, &missing); err != nil {
			return nil, err
		}
		text = ""
	}
	for line := range strings.Lines(text) {
		if !codeWord.MatchString(line) { // A heading or a summary.
			continue
		}
		m := gapLine.FindStringSubmatch(line)
		if m == nil {
			return nil, fmt.Errorf("the line %q does not start with a station, a code and a time",
				strings.TrimSpace(line))
		}
		station, err := stationlist.ParseID(m[1])
		at, timeErr := when.Parse(m[3], time.Now().UTC())
		if err := errors.Join(err, timeErr); err != nil {
			return nil, err
		}
		missing.Reports = append(missing.Reports, Gap{Station: station, Code: m[2], Time: at.Start, Centre: m[4]})
	}
	if len(missing.Reports) == 0 {
		return nil, errors.New("it lists no report: each line has a station, a code and a time")
	}
	return missing.Reports, nil
}
