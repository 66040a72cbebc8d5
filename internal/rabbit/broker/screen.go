package broker

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync/atomic"
)

// UnreadableHeader stands in for all of a message's headers when the AMQP
// library could not read them. It holds their first 100 KiB as they were on the wire.
const UnreadableHeader = "UnreadableHeaders"

const (
	// The library gives up the connection over headers past these limits, which
	// the broker does not share. It would deliver that message again for ever.
	mostDepth   = 32
	mostMembers = 8192
	// mostTable leaves room in a frame of 128 KiB for the properties, and for what the broker and quarantine add.
	mostTable = 120 << 10
	keptTable = 100 << 10

	frameHead     = 7 // type, channel, size
	contentHeader = 2
	// flagsAt is where a content header's property flags stand: after its class, weight and body size.
	flagsAt = frameHead + 12
)

// A screen passes AMQP frames through, but for headers that would kill the
// connection: it wraps those in [UnreadableHeader], so that the message can go to quarantine.
type screen struct {
	net.Conn
	in      *bufio.Reader
	through int    // what is left of a frame that passes unread
	header  []byte // what is left of a content header
	buffer  []byte
	// failure is why no further frame came.
	failure atomic.Pointer[error]
}

func newScreen(conn net.Conn) *screen {
	return &screen{Conn: conn, in: bufio.NewReaderSize(conn, 16<<10)}
}

func (s *screen) Read(p []byte) (n int, err error) {
	if s.through == 0 && len(s.header) == 0 {
		if err := s.nextFrame(); err != nil {
			s.failure.Store(new(err))
			return 0, err
		}
	}
	if len(s.header) > 0 {
		n = copy(p, s.header)
		s.header = s.header[n:]
		return n, nil
	}
	n, err = s.in.Read(p[:min(len(p), s.through)])
	s.through -= n
	return n, err
}

func (s *screen) nextFrame() error {
	head, err := s.in.Peek(frameHead)
	if err != nil {
		return err
	}
	size := frameHead + int(min(binary.BigEndian.Uint32(head[3:]), 1<<30)) + 1
	if head[0] != contentHeader || size > 1<<20 {
		s.through = size
		return nil
	}
	s.buffer = slices.Grow(s.buffer[:0], size)[:size]
	if _, err := io.ReadFull(s.in, s.buffer); err != nil {
		return err
	}
	s.header = screened(s.buffer)
	return nil
}

func screened(frame []byte) []byte {
	const hasContentType, hasEncoding, hasHeaders = 0x80, 0x40, 0x20
	if len(frame) < flagsAt+2 || frame[flagsAt]&hasHeaders == 0 {
		return frame
	}
	rest := frame[flagsAt+2:]
	for _, flag := range []byte{hasContentType, hasEncoding} {
		if frame[flagsAt]&flag != 0 {
			_, rest, _ = cutSized(rest, 1)
		}
	}
	before := frame[:len(frame)-len(rest)]
	table, after, ok := cutSized(rest, 4)
	if !ok || len(table) <= mostTable && readable(table, true, 0) {
		return frame
	}
	table = table[:min(len(table), keptTable)]
	field := slices.Concat([]byte{byte(len(UnreadableHeader))}, []byte(UnreadableHeader+"x"), withSize(table))
	frame = slices.Concat(before, withSize(field), after)
	binary.BigEndian.PutUint32(frame[3:], uint32(len(frame)-frameHead-1))
	return frame
}

// readable walks the members of a table, which have names, or of an array.
func readable(b []byte, named bool, depth int) (ok bool) {
	for members := 1; len(b) > 0; members++ {
		if named {
			_, b, _ = cutSized(b, 1)
		}
		if len(b) == 0 || members > mostMembers || depth >= mostDepth {
			return false
		}
		kind, value, size := b[0], b[1:], 0
		switch kind {
		case 'V':
		case 't', 'b', 'B':
			size = 1
		case 's', 'u':
			size = 2
		case 'I', 'i', 'f':
			size = 4
		case 'D':
			size = 5
		case 'l', 'd', 'T':
			size = 8
		case 'S', 'x', 'A', 'F':
			inner, _, ok := cutSized(value, 4)
			if size = 4 + len(inner); !ok || (kind == 'A' || kind == 'F') && !readable(inner, kind == 'F', depth+1) {
				return false
			}
		default:
			return false
		}
		if size > len(value) {
			return false
		}
		b = value[size:]
	}
	return true
}

// cutSized cuts off bytes that have their length in front, in width bytes.
func cutSized(b []byte, width int) (value, rest []byte, ok bool) {
	var size uint64
	for _, digit := range b[:min(width, len(b))] {
		size = size<<8 | uint64(digit)
	}
	if uint64(len(b)) < uint64(width)+size {
		return nil, nil, false
	}
	return b[width:][:size], b[width:][size:], true
}

func withSize(b []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...)
}
