// Package bundle packs many reports into one message. docs/formats.md gives the layout.
package bundle

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

const (
	magic  = "MRB"
	format = 1

	// MaxSize limits the [Size] of a bundle's reports together, unless it holds only one.
	MaxSize = 1 << 20
	// maxColumns is above what the headers of a full bundle take.
	maxColumns = 4 * MaxSize
	// reportOverhead bounds the number of reports, by giving even the smallest a size.
	reportOverhead = 128
)

// Packing says what a bundle is for.
type Packing byte

const (
	// ForLink is the smallest. It leaves out the digests, which [Unpack] works out again.
	ForLink Packing = iota
	// ForStorage is the quickest, and its [Headers] are complete.
	ForStorage
	// HeadersOnly is as ForStorage, without the bodies.
	HeadersOnly
)

// A Bundle is an unpacked bundle.
type Bundle struct {
	// Centre is the centre that packed it.
	Centre  string
	Reports []*envelope.Report
}

// Key returns the routing key of a centre's bundles.
func Key(centre string) string { return "B." + centre }

// BacklogKey returns the routing key of a centre's backlog, which the national broker queues apart.
func BacklogKey(centre string) string { return Key(centre) + ".backlog" }

// IsKey reports whether a routing key is a bundle's.
func IsKey(key string) bool { return strings.HasPrefix(key, "B.") }

// Publishing returns a packed bundle as a persistent message.
func Publishing(packed []byte) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: packed}
}

// Size is what a report counts towards [MaxSize].
func Size(r *envelope.Report) int { return headerSize(r) + len(r.Body) }

func headerSize(r *envelope.Report) int {
	size := reportOverhead + len(r.Key) + len(appendOthers(nil, r))
	for _, field := range r.Fields() {
		size += len(*field)
	}
	return size - len(r.SHA256) // It is not always packed.
}

// Split cuts reports, in order, into runs that each fit one bundle.
func Split(reports []*envelope.Report) iter.Seq[[]*envelope.Report] {
	return func(yield func([]*envelope.Report) bool) {
		start, size := 0, 0
		for i, r := range reports {
			n := Size(r)
			if size += n; size > MaxSize && i > start {
				if !yield(reports[start:i]) {
					return
				}
				start, size = i, n
			}
		}
		if start < len(reports) {
			yield(reports[start:])
		}
	}
}

// Pack packs valid reports that fit one bundle; see [Split].
func Pack(centre string, reports []*envelope.Report, packing Packing) []byte {
	var w columnWriter
	w.write(reports, packing != ForLink)
	layout, bodies := packBodies(reports, packing)

	b := append([]byte(magic), format, byte(packing), byte(layout))
	b = appendBytes(b, centre)
	b = binary.AppendUvarint(b, uint64(len(reports)))
	b = appendBytes(b, w.noise)
	b = binary.AppendUvarint(b, uint64(len(w.text)))
	b = appendBytes(b, compress(w.text, packing))
	b = append(b, bodies...)
	return binary.BigEndian.AppendUint32(b, checksum(b))
}

func checksum(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

// Unpack unpacks a bundle, all of whose reports must be valid. The error names the damage.
func Unpack(packed []byte) (Bundle, error) {
	b, invalid, err := UnpackValid(packed)
	if len(invalid) > 0 {
		return Bundle{}, invalid[0].Reason
	}
	return b, err
}

// An Invalid is a report of a bundle that cannot be carried.
type Invalid struct {
	Header envelope.Header
	// Packed is a bundle of that report alone. As a message of its own, a broker might refuse it.
	Packed []byte
	Reason error
}

// UnpackValid unpacks a bundle, and sets its invalid reports apart. It fails if the bundle as a whole is damaged.
func UnpackValid(packed []byte) (b Bundle, invalid []Invalid, err error) {
	o, err := open(packed)
	if err != nil {
		return b, nil, err
	}
	if o.packing == HeadersOnly {
		return b, nil, errors.New("the bundle holds headers only")
	}
	if err := unpackBodies(o.Reports, o.lengths, o.layout, o.bodies); err != nil {
		return b, nil, fmt.Errorf("the bundle is damaged: its bodies: %w", err)
	}
	b = Bundle{Centre: o.Centre, Reports: o.Reports[:0]}
	for i, r := range o.Reports {
		if err := check(r, o.packing); err != nil {
			reason := fmt.Errorf("the bundle is damaged: report %d: %w", i+1, err)
			invalid = append(invalid, Invalid{r.Header, Pack(o.Centre, []*envelope.Report{r}, o.packing), reason})
			continue
		}
		b.Reports = append(b.Reports, r)
	}
	return b, invalid, nil
}

func check(r *envelope.Report, packing Packing) error {
	digest := envelope.Digest(r.Body)
	if packing == ForStorage && digest != r.SHA256 {
		return errors.New("it has a wrong digest")
	}
	if len(r.Body) == 0 { // A large file is valid with none, but only its pieces are carried.
		return errors.New("the body is empty")
	}
	r.SHA256 = digest
	return r.Validate()
}

// Headers unpacks a bundle's reports without their bodies, and returns each body's length.
func Headers(packed []byte) (b Bundle, lengths []int, err error) {
	o, err := open(packed)
	return o.Bundle, o.lengths, err
}

type opened struct {
	Bundle
	packing Packing
	layout  layout
	lengths []int
	bodies  []byte
}

func open(packed []byte) (opened, error) {
	const front = len(magic) + 3
	end := len(packed) - crc32.Size
	switch {
	case end < front || string(packed[:len(magic)]) != magic:
		return opened{}, errors.New("the message is not a bundle")
	case packed[len(magic)] != format:
		return opened{}, fmt.Errorf("the bundle has format %d, and this version reads format %d: upgrade this program",
			packed[len(magic)], format)
	case checksum(packed[:end]) != binary.BigEndian.Uint32(packed[end:]):
		return opened{}, errors.New("the bundle is damaged: its checksum is wrong")
	}
	o := opened{packing: Packing(packed[front-2]), layout: layout(packed[front-1])}
	in := reader{rest: packed[front:end]}
	o.Centre = string(in.bytes())
	count, noise, size, columns := in.uvarint(), in.bytes(), in.uvarint(), in.bytes()
	if in.err != nil || count == 0 || o.packing > HeadersOnly || o.layout > byColumn {
		return opened{}, errors.New("the bundle is damaged: its frame cannot be read")
	}
	if count > MaxSize/reportOverhead || size > maxColumns {
		return opened{}, errTooLarge
	}
	text, err := decompress(columns, int(size))
	if err == nil {
		r := columnReader{text: reader{rest: text}, noise: reader{rest: noise}}
		o.Reports, o.lengths, err = r.read(int(count), o.packing != ForLink)
	}
	if err != nil && !errors.Is(err, errTooLarge) {
		err = fmt.Errorf("the bundle is damaged: its headers: %w", err)
	}
	o.bodies = in.rest
	return o, err
}

var errTooLarge = errors.New("the bundle unpacks past its limit of 1 MiB, or one report of 15 MiB")
