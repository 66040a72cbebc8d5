package monitor

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/flate"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/program/when"
)

const (
	dayFormat = 1
	maxDay    = 256 << 20
)

var errBadDay = errors.New("a day's totals are damaged")

// A day is one UTC day's counts for each station and code. It is kept packed, as a national centre holds
// 400 of 70,000 rows.
//
// Stored, it is the varints format, start, from and the length of names, and then names and counts, each deflated.
// names has a line for each row: station, centre and code, parted by NUL.
// counts has the varints of [storedCounts] for each row.
type day struct {
	// The counts are of the observations from from on, which is start unless the ledger lacked the day's beginning.
	start, from   int64
	names, counts []byte
}

func storedCounts(c *api.Counts) [8]*int64 {
	return [...]*int64{
		&c.Arrived,
		&c.OnTime,
		&c.Missing,
		&c.Pending,
		&c.Corrected,
		&c.Repeated,
		&c.Local,
		&c.LocalOnTime,
	}
}

// countDay counts a day in the ledger. It returns nil if nothing was expected.
func (t *Topic) countDay(start time.Time, from int64) (*day, error) {
	r := t.roster()
	byCode := map[*owed][]api.Counts{}
	var counts []api.Counts
	var last *owed
	err := t.tally(r, Query{From: start, To: start.Add(when.Day)}, func(s *sheet, d *duty, c *api.Counts) {
		if s.owed != last {
			last, counts = s.owed, make([]api.Counts, len(r.members))
			byCode[last] = counts
		}
		counts[d.number].Add(c)
	})
	if err != nil || len(byCode) == 0 {
		return nil, err
	}
	var names, numbers []byte
	clean := strings.NewReplacer("\n", " ", "\x00", " ")
	codes := slices.SortedFunc(maps.Keys(byCode), func(a, b *owed) int { return cmp.Compare(a.Code, b.Code) })
	for _, o := range codes {
		for i, m := range r.members {
			if c := &byCode[o][i]; *c != (api.Counts{}) {
				words := [...]string{clean.Replace(m.id), "\x00", clean.Replace(m.centre), "\x00", o.Code, "\n"}
				for _, word := range words {
					names = append(names, word...)
				}
				for _, n := range storedCounts(c) {
					numbers = binary.AppendUvarint(numbers, uint64(*n))
				}
			}
		}
	}
	return &day{start: start.Unix(), from: from, names: deflate(names), counts: deflate(numbers)}, nil
}

func deflate(plain []byte) []byte {
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestSpeed) // The level is valid, and a buffer takes every write.
	_, _ = w.Write(plain)
	_ = w.Close()
	return bytes.Clone(packed.Bytes())
}

func inflate(packed []byte, into *bytes.Buffer) ([]byte, error) {
	into.Reset()
	_, err := into.ReadFrom(io.LimitReader(flate.NewReader(bytes.NewReader(packed)), maxDay))
	return into.Bytes(), err
}

func (d *day) encode() []byte {
	var b []byte
	for _, n := range []int64{dayFormat, d.start, d.from, int64(len(d.names))} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return slices.Concat(b, d.names, d.counts)
}

func decodeDay(b []byte) (*day, error) {
	var head [4]uint64
	for i := range head {
		n, size := binary.Uvarint(b)
		if size <= 0 {
			return nil, errBadDay
		}
		if head[i], b = n, b[size:]; head[0] > dayFormat {
			return nil, fmt.Errorf("a day's totals have format %d, and this version reads format %d: "+
				"upgrade this program", head[0], dayFormat)
		}
	}
	if head[3] > uint64(len(b)) {
		return nil, errBadDay
	}
	return &day{start: int64(head[1]), from: int64(head[2]), names: b[:head[3]], counts: b[head[3]:]}, nil
}

// A dayReader adds days to rows. Most days have the names of the day before, and then only their numbers are read.
type dayReader struct {
	// rowOf returns the counts that a station's code adds to, or nil.
	rowOf func(station, centre, code string) *api.Counts

	names   []byte
	targets []*api.Counts
	buffer  bytes.Buffer
}

func (r *dayReader) add(d *day) error {
	if !bytes.Equal(d.names, r.names) {
		names, err := inflate(d.names, &r.buffer)
		if err != nil {
			return errBadDay
		}
		r.names, r.targets = d.names, r.targets[:0]
		for line := range strings.Lines(string(names)) {
			station, rest, _ := strings.Cut(line[:len(line)-1], "\x00")
			centre, code, _ := strings.Cut(rest, "\x00")
			r.targets = append(r.targets, r.rowOf(station, centre, code))
		}
	}
	numbers, err := inflate(d.counts, &r.buffer)
	if err != nil {
		return errBadDay
	}
	var ignored api.Counts
	for _, target := range r.targets {
		target = cmp.Or(target, &ignored)
		for _, sum := range storedCounts(target) {
			n, size := binary.Uvarint(numbers)
			if size <= 0 {
				return errBadDay
			}
			*sum, numbers = *sum+int64(n), numbers[size:]
		}
	}
	return nil
}
