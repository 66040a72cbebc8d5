package sim

import (
	"encoding/binary"
	"math"
	"slices"
	"time"
)

// element is an entry of WMO's BUFR table B, version 29, with its descriptor as XXYYY.
type element struct {
	descriptor       int
	scale, reference int
	bits             int
}

// subset gathers the descriptors and the packed values of one observation.
type subset struct {
	descriptors []byte
	data        []byte
	free        int // unused bits in data's last byte
}

func (s *subset) describe(e element) {
	s.descriptors = append(s.descriptors, byte(e.descriptor/1000), byte(e.descriptor%1000))
}

// put adds a value in the element's unit. NaN is a missing value.
func (s *subset) put(e element, value float64) {
	s.describe(e)
	missing := uint64(1)<<e.bits - 1
	if math.IsNaN(value) {
		s.pack(missing, e.bits)
		return
	}
	coded := math.Round(value*math.Pow10(e.scale)) - float64(e.reference)
	s.pack(min(uint64(max(coded, 0)), missing-1), e.bits)
}

func (s *subset) putText(e element, text string) {
	s.describe(e)
	for i := range e.bits / 8 {
		c := byte(' ')
		if i < len(text) {
			c = text[i]
		}
		s.pack(uint64(c), 8)
	}
}

func (s *subset) pack(value uint64, bits int) {
	for bits > 0 {
		if s.free == 0 {
			s.data, s.free = append(s.data, 0), 8
		}
		n := min(bits, s.free)
		bits, s.free = bits-n, s.free-n
		s.data[len(s.data)-1] |= byte(value>>bits&(1<<n-1)) << s.free
	}
}

// message is the subset as an edition 4 message of surface data from Beijing, whose section 1 has 23 bytes.
func (s *subset) message(t time.Time) []byte {
	const beijing, landSurface, hourly, tableVersion, observed = 38, 0, 6, 29, 0x80
	identification := []byte{0, 0, beijing, 0, 0, 0, 0, landSurface, hourly, 0, tableVersion, 0}
	identification = binary.BigEndian.AppendUint16(identification, uint16(t.Year()))
	identification = append(identification, byte(t.Month()), byte(t.Day()), byte(t.Hour()), byte(t.Minute()),
		byte(t.Second()), 0)
	sections := slices.Concat(
		section(identification),
		section([]byte{0, 0, 1, observed}, s.descriptors),
		section([]byte{0}, s.data),
	)
	return slices.Concat([]byte("BUFR"), length(8+len(sections)+4), []byte{4}, sections, []byte("7777"))
}

func section(parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(length(3+len(body)), body...)
}

func length(n int) []byte { return []byte{byte(n >> 16), byte(n >> 8), byte(n)} }
