package large

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
)

const (
	// readOn is the most entries of other files that are read past, rather than start anew behind them.
	readOn = 16
	// probeAfter is how long an entry may take to come before the stream's end is marked. After a power cut, or in
	// a stream that was made anew, the entry may lie beyond it.
	probeAfter = time.Second
)

// ErrGone means that the stream of pieces no longer holds all of a file.
var ErrGone = errors.New("its pieces are no longer held; raise pieces_size to keep them longer")

// A Reader gives the pieces of one large file from their stream, or its bytes.
type Reader struct {
	// File is the large file itself.
	File *envelope.Report

	ctx     context.Context
	stream  journal.Journal
	offsets []int64

	entries *journal.Reader
	ahead   []*journal.Entry
	next    int64 // the least offset that entries can still give

	part       []byte // of the piece that ReadAt met last
	partNumber int
}

// NewReader returns a reader of a file whose pieces stand at offsets. It works until ctx ends, on one goroutine.
func NewReader(ctx context.Context, pieces journal.Journal, file *envelope.Report, offsets []int64) *Reader {
	return &Reader{File: file, ctx: ctx, stream: pieces, offsets: offsets}
}

// Open returns a reader of the file in a [journal.Large] entry.
func Open(ctx context.Context, pieces journal.Journal, e *journal.Entry) (*Reader, error) {
	files, _, err := e.Headers()
	if err != nil {
		return nil, err
	}
	if len(files) != 1 || len(e.Pieces) != files[0].Pieces() {
		return nil, fmt.Errorf("journal entry %d does not describe a large file", e.Offset)
	}
	return NewReader(ctx, pieces, files[0], e.Pieces), nil
}

// Close frees the connection, if there is one.
func (r *Reader) Close() {
	if r.entries != nil {
		r.entries.Close()
	}
	r.entries, r.ahead = nil, nil
}

// CheckHeld returns [ErrGone] if the stream has let go of the piece that came first.
func (r *Reader) CheckHeld() error {
	first := 0
	for number, offset := range r.offsets {
		if offset < r.offsets[first] {
			first = number
		}
	}
	_, err := r.Piece(first)
	return err
}

// Piece returns a piece, whose digest is checked.
func (r *Reader) Piece(number int) (*envelope.Report, error) {
	e, err := r.entryFrom(r.offsets[number])
	if err != nil {
		return nil, err
	}
	pieces, err := e.Reports()
	if err != nil {
		return nil, err
	}
	if len(pieces) != 1 || pieces[0].PieceNumber() != number || pieces[0].Whole().Identity() != r.File.Identity() {
		return nil, fmt.Errorf("%s: %w", r.File.FileName, ErrGone)
	}
	return pieces[0], nil
}

// entryFrom returns the first entry at or after an offset.
func (r *Reader) entryFrom(offset int64) (e *journal.Entry, err error) {
	if r.entries == nil || offset < r.next || offset > r.next+readOn {
		r.Close()
		if r.entries, err = r.stream.Read(r.ctx, journal.AtOffset(offset)); err != nil {
			r.entries = nil
			return nil, err
		}
	}
	for e == nil || e.Offset < offset {
		if len(r.ahead) == 0 {
			if err := r.readAhead(offset); err != nil {
				return nil, fmt.Errorf("read a piece of %s from %s: %w", r.File.FileName, r.stream.Stream, err)
			}
			continue
		}
		e, r.ahead = r.ahead[0], r.ahead[1:]
	}
	r.next = e.Offset + 1
	return e, nil
}

// readAhead reads the next entries, or none if they are slow to come.
func (r *Reader) readAhead(wanted int64) (err error) {
	soon, cancel := context.WithTimeout(r.ctx, probeAfter)
	defer cancel()
	if r.ahead, err = r.entries.Next(soon); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	end, err := r.stream.Mark(r.ctx)
	if err == nil && end.Offset <= wanted {
		return ErrGone
	}
	return err
}

// ReadAt reads the file's bytes. It is quick where they are asked for in order.
func (r *Reader) ReadAt(p []byte, offset int64) (n int, _ error) {
	for n < len(p) {
		if offset >= r.File.Size() {
			return n, io.EOF
		}
		if number := int(offset / envelope.PieceSize); r.part == nil || number != r.partNumber {
			piece, err := r.Piece(number)
			if err == nil {
				r.part, err = piece.PieceBytes()
			}
			if err != nil {
				return n, err
			}
			r.partNumber = number
		}
		copied := copy(p[n:], r.part[offset%envelope.PieceSize:])
		n, offset = n+copied, offset+int64(copied)
	}
	return n, nil
}
