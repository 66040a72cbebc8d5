package monitor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/large"
	"github.com/metrelay/metrelay/internal/program/answer"
)

// Content is a report or a large file, and its bytes.
type Content struct {
	*envelope.Report
	Bytes io.ReaderAt
	Close func()
}

// Content returns a report from the entry that its delivery's event names. Its bytes can be read until ctx ends.
func (t *Topic) Content(ctx context.Context, offset int64, uuid string) (Content, error) {
	e, err := t.entry(ctx, offset)
	if err != nil {
		return Content{}, err
	}
	notHeld := answer.NotFound(fmt.Errorf("the entry %d holds no report %q", offset, uuid))
	if e.Kind != journal.Large {
		reports, err := e.Reports()
		for _, r := range reports {
			if r.UUID == uuid {
				return Content{Report: r, Bytes: bytes.NewReader(r.Body), Close: func() {}}, nil
			}
		}
		return Content{}, cmp.Or(err, notHeld)
	}
	file, err := large.Open(ctx, journal.Journal{Endpoint: t.Ledger.Journal.Endpoint, Stream: t.Names.PieceStream}, e)
	if err != nil || file.File.UUID != uuid {
		return Content{}, cmp.Or(err, notHeld)
	}
	if err = file.CheckHeld(); errors.Is(err, large.ErrGone) {
		err = answer.NotFound(err)
	}
	if err != nil {
		file.Close()
		return Content{}, err
	}
	return Content{Report: file.File, Bytes: file, Close: file.Close}, nil
}

// UnderWay returns the large files of which only some pieces have passed.
func (t *Topic) UnderWay() ([]large.Progress, error) {
	files, known := t.Files.UnderWay()
	if !known {
		return nil, errors.New("which large files are under way is not known here: only the active server follows " +
			"them, and only while its broker answers")
	}
	return files, nil
}
