package bundle

import (
	"slices"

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

const (
	// worthColumns is the fewest bodies of one length for which byColumn is tried.
	worthColumns = 8
	// Where byColumn leaves less than this share of the bytes, the bodies follow a template and inTurn is not tried.
	templateShare = 0.2
	// Each block of zstd has its own code for the bytes in it. Long columns differ enough to pay for one, so
	// they are cut into blocks of about blockSize. That saves a tenth on 1,000 surface reports.
	longColumn = 300
	blockSize  = 2000
)

func packBodies(reports []*envelope.Report, packing Packing) (layout, []byte) {
	if packing == HeadersOnly {
		return inTurn, nil
	}
	if len(reports) == 1 && reports[0].IsPiece() { // Its sender has compressed it, if anything can.
		return inTurn, uncompressed(reports[0].Body)
	}
	if len(reports) == 1 {
		return inTurn, compress(reports[0].Body, packing)
	}
	flat := make([]byte, bodyBytes(reports))
	var columns []byte
	if packing == ForLink {
		columns = packColumns(reports, flat)
	}
	if columns != nil && float64(len(columns)) < templateShare*float64(len(flat)) {
		return byColumn, columns
	}
	flat = flat[:0]
	for _, r := range reports {
		flat = append(flat, r.Body...)
	}
	packed := compress(flat, packing)
	if columns != nil && len(columns) < len(packed) {
		return byColumn, columns
	}
	return inTurn, packed
}

// packColumns compresses the bodies as byColumn, or returns nil if none would be interleaved. It overwrites flat.
func packColumns(reports []*envelope.Report, flat []byte) []byte {
	groups := groupByLength(reports)
	if len(groups) == len(reports) {
		return nil
	}
	var blocks [][]byte
	rest := flat
	for _, group := range groups {
		n := len(group)
		area := rest[:n*len(group[0])]
		rest = rest[len(area):]
		for place, body := range group {
			for i, b := range body {
				area[i*n+place] = b
			}
		}
		if n >= longColumn {
			blocks = slices.AppendSeq(blocks, slices.Chunk(area, n*max(blockSize/n, 1)))
		} else {
			blocks = append(blocks, area)
		}
	}
	if !slices.ContainsFunc(groups, func(group [][]byte) bool { return len(group) >= longColumn }) {
		return compress(flat, ForLink)
	}
	return compressBlocks(blocks)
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
	if l != byColumn {
		return nil
	}
	for _, group := range groupByLength(reports) {
		n := len(group)
		for place, body := range group {
			for i := range body {
				body[i] = flat[i*n+place]
			}
		}
		flat = flat[n*len(group[0]):]
	}
	return nil
}

func bodyBytes(reports []*envelope.Report) (size int) {
	for _, r := range reports {
		size += len(r.Body)
	}
	return size
}

// groupByLength gives the bodies in the order of byColumn. Those that are interleaved form one group, at the
// place of the first of them. Each other body is a group of its own.
func groupByLength(reports []*envelope.Report) (groups [][][]byte) {
	byLength := map[int][][]byte{}
	for _, r := range reports {
		byLength[len(r.Body)] = append(byLength[len(r.Body)], r.Body)
	}
	for _, r := range reports {
		length := len(r.Body)
		switch group := byLength[length]; {
		case group == nil: // It is in a group already.
		case len(group) < worthColumns || length == 0:
			groups = append(groups, [][]byte{r.Body})
		default:
			groups, byLength[length] = append(groups, group), nil
		}
	}
	return groups
}
