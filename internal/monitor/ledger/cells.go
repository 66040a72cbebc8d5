package ledger

import (
	"encoding/binary"
)

// A Cell is what became of one series' report for one scheduled time. Cells
// only gain flags and repeats, so the order of indexing does not matter.
type Cell uint16

// The flags of a Cell. The bits above them count repeats.
const (
	Arrived Cell = 1 << iota // at this tier
	ArrivedOnTime
	Confirmed // by the national broker, to a province's uplink
	ConfirmedOnTime
	Corrected
	Quarantined

	oneRepeat
	cellFlags = oneRepeat - 1
)

// Repeats is the number of repeats that were dropped, up to 1,023.
func (c Cell) Repeats() int { return int(c / oneRepeat) }

func (c Cell) plus(d Cell) Cell {
	return (c|d)&cellFlags | Cell(min(c.Repeats()+d.Repeats(), (^Cell(0)).Repeats()))*oneRepeat
}

// chunkCells is how many series share a key. A backlog, which runs along time and not across
// stations, rewrites a chunk for each report, so chunks are small.
const chunkCells = 256

// Cells are those of consecutive series.
type Cells []byte

// Len is the number of cells.
func (c Cells) Len() int { return len(c) / 2 }

// At returns a cell.
func (c Cells) At(i int) Cell { return Cell(binary.LittleEndian.Uint16(c[2*i:])) }

func (c Cells) add(i int, more Cell) Cells {
	if i >= c.Len() {
		c = append(c, make(Cells, 2*i+2-len(c))...)
	}
	binary.LittleEndian.PutUint16(c[2*i:], uint16(c.At(i).plus(more)))
	return c
}

type chunk struct {
	code   *code
	slot   int64
	number int
}

func cellsKey(code string, slot int64, chunk int) []byte {
	return binary.BigEndian.AppendUint32(timeKey(codeKey(keyCells, code), slot), uint32(chunk))
}

// Scan calls use with the cells of a code, for the scheduled times in [from, to), in order of time.
// The cells are those of the series numbered from first on, and are valid until use returns.
func (l *Ledger) Scan(code string, from, to int64, use func(slot int64, first int, cells Cells)) error {
	if from >= to {
		return nil
	}
	return l.view(func(x *index) error {
		return x.scan(cellsKey(code, from, 0), cellsKey(code, to, 0), func(key, value []byte) error {
			key = key[len(key)-12:]
			use(keyTime(key), int(binary.BigEndian.Uint32(key[8:]))*chunkCells, value)
			return nil
		})
	})
}

// Cell returns one series' cell for a scheduled time.
func (l *Ledger) Cell(code string, series int, slot int64) (cell Cell, err error) {
	err = l.view(func(x *index) error {
		return x.get(cellsKey(code, slot, series/chunkCells), func(value []byte) error {
			if cells, i := Cells(value), series%chunkCells; i < cells.Len() {
				cell = cells.At(i)
			}
			return nil
		})
	})
	return cell, err
}
