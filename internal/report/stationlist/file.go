package stationlist

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/gogs/chardet"
	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFile     = 64 << 20
	maxUnpacked = 512 << 20
)

var trailingSpace = regexp.MustCompile(`(?m) +$`)

var errNoHeading = errors.New(`no row names a station column: head it "station" or "区站号"`)

// Read reads a CSV or Excel station list. The encoding of a CSV file is detected when encoding is empty.
func Read(path, encoding string) (*List, error) {
	list := &List{path: path, byID: map[string]*Station{}, aliases: map[string]string{}}
	if err := list.readFile(path, encoding); err != nil {
		return nil, fmt.Errorf("station list %s: %w", path, err)
	}
	return list, nil
}

func (l *List) readFile(path, encoding string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	switch {
	case err != nil:
	case len(data) > maxFile:
		err = fmt.Errorf("it is larger than %d MiB", maxFile>>20)
	case bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")):
		err = errors.New("it is an old .xls workbook, or one with a password: save it as .xlsx or CSV")
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		err = l.readWorkbook(data)
	default:
		err = l.readText(data, encoding)
	}
	if err == nil && len(l.all) == 0 {
		return errors.New("it lists no station")
	}
	return err
}

// readWorkbook reads every visible sheet that has a station column.
func (l *List) readWorkbook(data []byte) error {
	book, err := excelize.OpenReader(bytes.NewReader(data),
		excelize.Options{RawCellValue: true, UnzipSizeLimit: maxUnpacked})
	if err != nil {
		return fmt.Errorf("it is not an .xlsx workbook: %w", err)
	}
	defer book.Close()
	result := errNoHeading
	for _, name := range book.GetSheetList() {
		sheet := table{list: l, sheet: newSheet(name)}
		if visible, _ := book.GetSheetVisible(name); !visible {
			sheet.passOver("it is hidden")
			continue
		}
		rows, err := book.GetRows(name)
		for i, row := range rows {
			sheet.add(i+1, row)
		}
		if err == nil && sheet.columns == nil {
			sheet.passOver("no row names a station column")
			continue
		}
		if err == nil {
			err = sheet.finish()
		}
		if err != nil {
			return fmt.Errorf("sheet %q: %w", name, err)
		}
		result = nil
	}
	return result
}

func (l *List) readText(data []byte, encoding string) error {
	text, err := decode(data, encoding)
	if err != nil {
		return err
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x1a", "").Replace(text)
	separator, found := chooseSeparator(text)
	if !found {
		return errNoHeading
	}
	rows, sheet := splitRows(text, separator), table{list: l, sheet: newSheet(""), spaced: separator == ' '}
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return sheet.finish()
		} else if err != nil {
			return err
		}
		line, _ := rows.FieldPos(0)
		sheet.add(line, row)
	}
}

// chooseSeparator takes the one that splits the heading row into the most columns. Spaces come last, and need two
// known headings, since a title such as "Station list" has them too.
func chooseSeparator(text string) (best rune, found bool) {
	most := 0
	for _, separator := range ",;\t|， " {
		if separator == ' ' && most > 0 {
			break
		}
		rows := splitRows(text, separator)
		for range maxTitleRows {
			row, _ := rows.Read() // A title need not be valid CSV.
			if len(row) > most && startsTable(row, separator == ' ') {
				best, most = separator, len(row)
			}
		}
	}
	return best, most > 0
}

// splitRows allows the bare quote of 26°05'30". A quote left open then swallows lines, which the table refuses.
func splitRows(text string, separator rune) *csv.Reader {
	if separator == ' ' {
		text = trailingSpace.ReplaceAllString(strings.NewReplacer("\t", " ", "\u3000", " ").Replace(text), "")
	}
	rows := csv.NewReader(strings.NewReader(text))
	rows.Comma, rows.FieldsPerRecord, rows.LazyQuotes, rows.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return rows
}

func decode(data []byte, name string) (string, error) {
	if name == "" && utf8.Valid(data) {
		name = "utf-8"
	} else if name == "" {
		guess, err := chardet.NewTextDetector().DetectBest(data)
		if err != nil || guess.Charset != "GB18030" && !strings.HasPrefix(guess.Charset, "UTF-16") {
			return "", errors.New("it is not UTF-8, and its encoding cannot be told: name it (--encoding gbk), " +
				"or save the file as UTF-8")
		}
		name = guess.Charset
	}
	encoding, err := htmlindex.Get(name)
	if err != nil {
		return "", fmt.Errorf("unknown encoding %q: use utf-8 or gbk", name)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.NewDecoder()), data)
	if err != nil || bytes.ContainsRune(text, utf8.RuneError) {
		return "", fmt.Errorf("it is not %s text: name its encoding (--encoding), or save the file as UTF-8", name)
	}
	return string(text), nil
}
