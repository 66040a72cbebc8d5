package join

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/metrelay/metrelay/envelope"
)

const (
	format  = 1
	absent  = '.'
	present = 'x'
)

var errDamaged = errors.New("it is damaged")

// marks say which pieces of a file have come. Stored, they are a line of JSON and then a byte for each piece.
type marks struct {
	path  string
	file  *envelope.Report
	have  []byte
	at    int // where have stands in the stored form
	moved time.Time
}

type firstLine struct {
	Format int `json:"format"`
	envelope.Description
}

// writeMarks replaces what is at path by the marks of a file that has no piece.
func writeMarks(path string, file *envelope.Report) (*marks, error) {
	line, err := json.Marshal(firstLine{Format: format, Description: file.Describe()})
	if err != nil {
		return nil, err
	}
	m := &marks{path: path, file: file, have: bytes.Repeat([]byte{absent}, file.Pieces()), at: len(line) + 1}
	stored, err := os.Create(path + ".new")
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(stored, "%s\n%s", line, m.have)
	if err := errors.Join(err, stored.Sync(), stored.Close()); err != nil {
		return nil, err
	}
	return m, os.Rename(stored.Name(), path)
}

func readMarks(path string) (*marks, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	stored, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, have, _ := bytes.Cut(stored, []byte("\n"))
	var line firstLine
	err = json.Unmarshal(text, &line)
	if line.Format > format {
		return nil, fmt.Errorf("%s has format %d, and this version reads format %d: upgrade this program",
			path, line.Format, format)
	}
	m := &marks{path: path, have: have, at: len(text) + 1, moved: info.ModTime()}
	if err == nil {
		m.file, err = line.Report(nil)
	}
	if err != nil || !m.file.IsLarge() || len(have) != m.file.Pieces() {
		return nil, fmt.Errorf("%s: %w", path, errDamaged)
	}
	return m, nil
}

// save writes in place. A mark only ever turns to present, so a write that is cut short does no harm.
func (m *marks) save() error {
	stored, err := os.OpenFile(m.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = stored.WriteAt(m.have, int64(m.at))
	return errors.Join(err, stored.Sync(), stored.Close())
}
