package sim

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
)

// The data codes of the simulated reports.
const (
	NationalHourly = "A.0001.0044.R001"
	RegionalHourly = "A.0001.0042.R002"
	RadarBase      = "J.0010.0001.R001"
)

// Source makes the i-th report of a series, sealed at the moment of the call. No two of a series are repeats.
type Source func(i int) *envelope.Report

// Report is the station's observation at a time, as its agent would send it now.
func (s Station) Report(t time.Time) *envelope.Report { return s.carry(t, s.BUFR(t)) }

// carry wraps any body as the station's hourly report.
func (s Station) carry(t time.Time, body []byte) *envelope.Report {
	level, code := "NATIONAL", NationalHourly
	if s.number == 0 {
		level, code = "REGIONAL", RegionalHourly
	}
	return seal(envelope.Header{Station: s.ID, Code: code, FileName: s.FileName(t)}, level, "SURF", t, body)
}

func seal(h envelope.Header, level, class string, t time.Time, body []byte) *envelope.Report {
	h.Centre, h.OTime = lab.Centre, envelope.FormatOTime(t)
	if len(body) > envelope.LargeBody {
		h.Lane = envelope.LaneBacklog
	}
	r := &envelope.Report{Header: h, Key: envelope.RoutingKey(h.Station, level, class, h.Code), Body: body}
	if err := r.Seal(time.Now()); err != nil {
		panic(fmt.Errorf("sim made a report that is not valid: %w", err))
	}
	return r
}

// Network is a set of stations that all report, in turn, at each step of time.
type Network struct {
	Seed     uint64
	Stations int
	Start    time.Time
	Step     time.Duration
}

// Turn says whose report is the i-th, and for what time.
func (n Network) Turn(i int) (Station, time.Time) {
	// Stations do not report in the order of their numbers, which would make their headers too easy to compress.
	// A prime above any count of stations visits each once a round.
	const prime = 2654435761
	round := i / n.Stations
	return NewStation(n.Seed, (i+round)%n.Stations*prime%n.Stations), n.Start.Add(time.Duration(round) * n.Step)
}

// Surface is the stations' own BUFR reports.
func (n Network) Surface(i int) *envelope.Report {
	s, t := n.Turn(i)
	return s.Report(t)
}

// Carrying sends the given bodies, one each, under the stations' headers.
func (n Network) Carrying(bodies [][]byte) Source {
	return func(i int) *envelope.Report {
		s, t := n.Turn(i)
		return s.carry(t, bodies[i])
	}
}

// Noise sends bodies that no compressor can shrink, under the stations' headers.
func (n Network) Noise(size int) Source {
	return func(i int) *envelope.Report {
		s, t := n.Turn(i)
		return s.carry(t, n.random(i, size))
	}
}

// Radar sends volume scans. Radars compress their files, so the bodies are noise.
func (n Network) Radar(size int) Source {
	return func(i int) *envelope.Report {
		id, t := fmt.Sprintf("Z9%03d", 591+i%8), n.Start.Add(time.Duration(i/8)*6*time.Minute)
		name := "Z_RADR_I_" + id + "_" + envelope.FormatOTime(t) + "_O_DOR_SA_CAP.bin.bz2"
		return seal(envelope.Header{Station: id, Code: RadarBase, FileName: name}, "NATIONAL", "RADA", t,
			n.random(i, size))
	}
}

func (n Network) random(i, size int) []byte {
	var seed [32]byte
	for word, value := range [...]uint64{n.Seed, uint64(i), uint64(size)} {
		binary.LittleEndian.PutUint64(seed[8*word:], value)
	}
	body := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(body) // It never fails.
	return body
}

// In moves a series to another lane.
func (s Source) In(lane string) Source {
	return func(i int) *envelope.Report {
		r := s(i)
		r.Lane = lane
		return r
	}
}
