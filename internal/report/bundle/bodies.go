package bundle

import (
	"github.com/metrelay/metrelay/envelope"
)

// layout is the order of the bodies' bytes before compression.
type layout byte

const (
	// inTurn is one body after another.
	inTurn layout = iota
	// byColumn interleaves bodies of equal length: all their first bytes, then
	// all their second. Reports made from one template have like values at like
	// places, and so shrink by a further quarter.
	byColumn
)

// worthColumns is the fewest bodies of one length for which byColumn is tried.
const worthColumns = 8

func packBodies(reports []*envelope.Report, packing Packing) (layout, []byte) {
	if packing == HeadersOnly {
		return inTurn, nil
	}
	if len(reports) == 1 {
		return inTurn, compress(reports[0].Body, packing)
	}
	flat := make([]byte, 0, bodyBytes(reports))
	for _, r := range reports {
		flat = append(flat, r.Body...)
	}
	packed := compress(flat, packing)
	if packing != ForLink {
		return inTurn, packed
	}
	if eachColumn(reports, flat, func(body, column []byte, step int) {
		for i, b := range body {
			column[i*step] = b
		}
	}) {
		if interleaved := compress(flat, packing); len(interleaved) < len(packed) {
			return byColumn, interleaved
		}
	}
	return inTurn, packed
}

func unpackBodies(reports []*envelope.Report, lengths []int, l layout, packed []byte) error {
	size := 0
	for _, n := range lengths {
		size += n
	}
	flat, err := decompress(packed, size)
	if err != nil {
		return err
	}
	rest := flat
	if l == byColumn {
		rest = make([]byte, size)
	}
	for i, r := range reports {
		r.Body, rest = rest[:lengths[i]:lengths[i]], rest[lengths[i]:]
	}
	if l == byColumn {
		eachColumn(reports, flat, func(body, column []byte, step int) {
			for i := range body {
				body[i] = column[i*step]
			}
		})
	}
	return nil
}

func bodyBytes(reports []*envelope.Report) (size int) {
	for _, r := range reports {
		size += len(r.Body)
	}
	return size
}

// eachColumn shows visit where in flat each body stands under byColumn: byte i
// at column[i*step]. It reports whether any bodies are interleaved.
func eachColumn(reports []*envelope.Report, flat []byte, visit func(body, column []byte, step int)) (interleaved bool) {
	byLength := map[int][][]byte{}
	for _, r := range reports {
		byLength[len(r.Body)] = append(byLength[len(r.Body)], r.Body)
	}
	for _, r := range reports {
		length := len(r.Body)
		group := byLength[length]
		if len(group) < worthColumns || length == 0 {
			if group != nil {
				visit(r.Body, flat, 1)
				flat = flat[length:]
			}
			continue
		}
		for i, body := range group {
			visit(body, flat[i:], len(group))
		}
		flat, byLength[length], interleaved = flat[length*len(group):], nil, true
	}
	return interleaved
}
