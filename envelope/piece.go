package envelope

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	amqp "github.com/rabbitmq/amqp091-go"
)

// A file of more than [MaxBody] is a large file, and travels in pieces. A Report can stand for either:
//
//   - A large file has no Body. Its SHA256 is that of the whole, and [Report.Size] gives its length.
//   - A piece has the file's headers, a key that starts with "P.", and a Body and SHA256 of its own.
const (
	// MaxFile is the limit of a large file.
	MaxFile int64 = 16 << 30
	// PieceSize is how many of the file's bytes each piece but the last holds.
	PieceSize = 1 << 20
)

// The headers of a piece, which are kept in [Report.Extra]. A large file has only the first.
const (
	sizeHeader     = "LargeSize"
	digestHeader   = "LargeSHA256"
	numberHeader   = "LargePiece"
	encodingHeader = "LargeEncoding"

	pieceKeyPrefix = "P."
	zstdEncoding   = "zstd"
)

//nolint:gochecknoglobals // They hold large tables, and keep nothing from one call to the next.
var (
	pieceEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(PieceSize),
			zstd.WithAllLitEntropyCompression(true))
	})
	pieceDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(8*PieceSize), zstd.WithDecodeAllCapLimit(true))
	})
)

// SetLarge makes a report stand for a large file. digest is its SHA-256, in hex.
func (r *Report) SetLarge(size int64, digest string) {
	r.Extra = r.extraWith(sizeHeader, strconv.FormatInt(size, 10))
	r.Body, r.SHA256 = nil, digest
}

// extraWith copies the other headers, which two reports may share.
func (r *Report) extraWith(name, value string) amqp.Table {
	extra := amqp.Table{}
	maps.Copy(extra, r.Extra)
	extra[name] = value
	return extra
}

// IsPiece reports whether the report is a piece of a large file.
func (r *Report) IsPiece() bool { return strings.HasPrefix(r.Key, pieceKeyPrefix) }

// IsLarge reports whether the report is a large file, or a piece of one.
func (r *Report) IsLarge() bool { return len(r.Extra) > 0 && r.Extra[sizeHeader] != nil }

// Size is the length of the file: of the large file if the report is one or a piece of one, and else of the Body.
func (r *Report) Size() int64 {
	if !r.IsLarge() {
		return int64(len(r.Body))
	}
	size, _ := strconv.ParseInt(r.Get(sizeHeader), 10, 64) // Validate refuses what is no number.
	return size
}

// Pieces is the number of pieces in a large file.
func (r *Report) Pieces() int { return int((r.Size() + PieceSize - 1) / PieceSize) }

// PieceNumber is a piece's place in its file, from 0.
func (r *Report) PieceNumber() int {
	number, _ := strconv.Atoi(r.Get(numberHeader)) // Validate refuses what is no number.
	return number
}

// PieceLength is how many of a large file's bytes the piece with a number holds.
func (r *Report) PieceLength(number int) int {
	return int(min(PieceSize, r.Size()-int64(number)*PieceSize))
}

// ReadPiece returns a piece of a sealed large file, given its bytes. It compresses them if that is worth it.
func (r *Report) ReadPiece(file io.ReaderAt, number int) (*Report, error) {
	encoder, err := pieceEncoder()
	if err != nil {
		return nil, err
	}
	part := make([]byte, r.PieceLength(number))
	if n, err := file.ReadAt(part, int64(number)*PieceSize); n < len(part) {
		return nil, err
	}
	p := *r
	p.Key, p.Lane, p.Body = pieceKeyPrefix+strings.TrimPrefix(r.Key, "R."), LaneBacklog, part
	p.Extra = r.extraWith(numberHeader, strconv.Itoa(number))
	p.Extra[digestHeader] = r.SHA256
	if packed := encoder.EncodeAll(part, nil); len(packed) < len(part)-len(part)/20 {
		p.Body, p.Extra[encodingHeader] = packed, zstdEncoding
	}
	p.SHA256 = Digest(p.Body)
	return &p, p.Validate()
}

// Whole returns the large file that a piece is of, and any other report as it is.
func (r *Report) Whole() *Report {
	if !r.IsPiece() {
		return r
	}
	whole := *r
	whole.Key, whole.Body = "R."+strings.TrimPrefix(r.Key, pieceKeyPrefix), nil
	whole.SHA256, whole.Extra = strings.ToLower(r.Get(digestHeader)), maps.Clone(r.Extra)
	for _, name := range [...]string{digestHeader, numberHeader, encodingHeader} {
		delete(whole.Extra, name)
	}
	return &whole
}

// PieceBytes returns the part of the file that a valid piece holds. It starts at PieceNumber times [PieceSize].
func (r *Report) PieceBytes() ([]byte, error) {
	part, want := r.Body, r.PieceLength(r.PieceNumber())
	if r.Get(encodingHeader) != "" {
		decoder, err := pieceDecoder()
		if err == nil {
			part, err = decoder.DecodeAll(r.Body, make([]byte, 0, want))
		}
		if err != nil {
			return nil, fmt.Errorf("the piece does not unpack to its %d bytes: %w", want, err)
		}
	}
	if len(part) != want {
		return nil, fmt.Errorf("the piece holds %d bytes of its file, not %d", len(part), want)
	}
	return part, nil
}

// validateLarge checks the headers of a large file or a piece.
func (r *Report) validateLarge() error {
	if size := r.Size(); size <= MaxBody || size > MaxFile {
		return fmt.Errorf("the header %s is %.40q, not a size above 15 MiB and up to 16 GiB",
			sizeHeader, fmt.Sprint(r.Extra[sizeHeader]))
	}
	if !r.IsPiece() {
		if len(r.Body) > 0 {
			return fmt.Errorf("the header name %s is reserved for pieces", sizeHeader)
		}
		return nil
	}
	digest, digestErr := hex.DecodeString(r.Get(digestHeader))
	number, numberErr := strconv.Atoi(r.Get(numberHeader))
	switch encoding := r.Extra[encodingHeader]; {
	case digestErr != nil || len(digest) != 32:
		return fmt.Errorf("the header %s is not a SHA-256 in hex", digestHeader)
	case numberErr != nil || number < 0 || number >= r.Pieces():
		return fmt.Errorf("the header %s is %.40q, not a number below %d",
			numberHeader, r.Get(numberHeader), r.Pieces())
	case encoding != nil && r.Get(encodingHeader) != zstdEncoding:
		return fmt.Errorf("the header %s is neither absent nor %s", encodingHeader, zstdEncoding)
	case len(r.Body) == 0 || len(r.Body) > PieceSize:
		return errors.New("a piece has 1 byte to 1 MiB")
	}
	return nil
}
