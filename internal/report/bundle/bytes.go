package bundle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/metrelay/metrelay/envelope"
)

// The coders hold megabytes of tables, so all bundles share them. They are safe for concurrent use.
//
//nolint:gochecknoglobals // They keep nothing from one call to the next.
var (
	quickEncoder  = sync.OnceValue(func() *zstd.Encoder { return newEncoder(zstd.SpeedFastest) })
	strongEncoder = sync.OnceValue(func() *zstd.Encoder { return newEncoder(zstd.SpeedBetterCompression) })
	// A stream's encoder serves one bundle at a time.
	streamEncoders = sync.Pool{New: func() any {
		return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(MaxSize), zstd.WithAllLitEntropyCompression(true)))
	}}
	decoder = sync.OnceValue(func() *zstd.Decoder {
		return must(zstd.NewReader(nil, zstd.WithDecoderMaxMemory(envelope.MaxBody), zstd.WithDecodeAllCapLimit(true)))
	})
)

func newEncoder(level zstd.EncoderLevel) *zstd.Encoder {
	return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(2),
		zstd.WithWindowSize(MaxSize), zstd.WithAllLitEntropyCompression(true)))
}

// must is for constructors that fail only on bad options.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// worthStrength is the least input on which the strong encoder gains enough to pay for fetching its tables.
const worthStrength = 16 << 10

func compress(b []byte, packing Packing) []byte {
	if packing == ForLink && len(b) >= worthStrength {
		return strongEncoder().EncodeAll(b, nil)
	}
	return quickEncoder().EncodeAll(b, nil)
}

// compressBlocks makes one frame, in which each of the given blocks ends one of zstd's.
func compressBlocks(blocks [][]byte) []byte {
	encoder := streamEncoders.Get().(*zstd.Encoder)
	defer streamEncoders.Put(encoder)
	var out bytes.Buffer // Writing to it cannot fail.
	encoder.Reset(&out)
	for _, block := range blocks {
		_, _ = encoder.Write(block)
		_ = encoder.Flush()
	}
	_ = encoder.Close()
	return out.Bytes()
}

// uncompressed makes a frame of raw blocks, as RFC 8878 has them. The library cannot be told not to try.
func uncompressed(b []byte) []byte {
	const largestBlock = 128 << 10
	header := zstd.Header{WindowSize: largestBlock}
	frame := must(header.AppendTo(make([]byte, 0, len(b)+256)))
	for last := 0; last == 0; {
		size := min(len(b), largestBlock)
		if size == len(b) {
			last = 1
		}
		head := size<<3 | last
		frame, b = append(append(frame, byte(head), byte(head>>8), byte(head>>16)), b[:size]...), b[size:]
	}
	return frame
}

// decompress never allocates more than the size that the bundle declares.
func decompress(b []byte, size int) ([]byte, error) {
	out, err := decoder().DecodeAll(b, make([]byte, 0, size))
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, fmt.Errorf("they unpack past their limit of %d bytes", size)
	}
	if err == nil && len(out) != size {
		err = errShort
	}
	return out, err
}

func appendBytes[S ~string | ~[]byte](b []byte, s S) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

var errShort = errors.New("they end early")

// A reader keeps its first error, and gives zeros from there on.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(err error) {
	if r.rest = nil; r.err == nil {
		r.err = err
	}
}

func (r *reader) uvarint() uint64 {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.fail(errShort)
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.fail(errShort)
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) bytes() []byte { return r.take(r.uvarint()) }

// zigzag keeps small differences small, whatever their sign.
func zigzag(n int64) uint64   { return uint64(n<<1) ^ uint64(n>>63) }
func unzigzag(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }
