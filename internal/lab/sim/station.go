// Package sim makes up stations and their reports, sends them, and ticks them off where they arrive.
package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// Station is an automatic surface station somewhere in China.
type Station struct {
	ID                          string
	number                      int // WMO's, or 0 for a regional station
	latitude, longitude, height float64
	seed                        uint64
}

// nationalStations have five digits, from 50000. Those after them are regional, with a letter and four digits.
const nationalStations = 10000

// NewStation returns the i-th station, for i below 260,000. Its place and its weather follow from the seed.
func NewStation(seed uint64, i int) Station {
	r := rand.New(rand.NewPCG(seed, uint64(i)))
	s := Station{
		latitude:  20 + 28*r.Float64(),
		longitude: 85 + 40*r.Float64(),
		height:    min(5+600*r.ExpFloat64(), 4800),
		seed:      r.Uint64(),
	}
	if i < nationalStations {
		s.number = 50000 + i
		s.ID = fmt.Sprint(s.number)
	} else {
		s.ID = fmt.Sprintf("%c%04d", 'A'+i/10000-1, i%10000)
	}
	return s
}

// FileName is what the station's software calls its hourly report.
func (s Station) FileName(t time.Time) string {
	return "Z_SURF_I_" + s.ID + "_" + t.UTC().Format("20060102150405") + "_O_AWS_FTM.BIN"
}

// Write puts the station's report into a folder, as its software would, and returns the path.
func (s Station) Write(dir string, t time.Time) (string, error) {
	path := filepath.Join(dir, s.FileName(t))
	return path, os.WriteFile(path, s.BUFR(t), 0o644)
}

// BUFR is the station's observation at a time. The same station and time give the same bytes.
func (s Station) BUFR(t time.Time) []byte {
	t = t.UTC()
	var b subset
	s.putPlaceAndTime(&b, t)
	s.weather(t).put(&b)
	return b.message(t)
}

func (s Station) putPlaceAndTime(b *subset, t time.Time) {
	block, number := math.NaN(), math.NaN()
	if s.number != 0 {
		block, number = float64(s.number/1000), float64(s.number%1000)
	}
	b.put(element{1001, 0, 0, 7}, block)
	b.put(element{1002, 0, 0, 10}, number)
	b.putText(element{1015, 0, 0, 160}, s.ID)
	b.put(element{2001, 0, 0, 2}, 0) // automatic
	b.put(element{4001, 0, 0, 12}, float64(t.Year()))
	b.put(element{4002, 0, 0, 4}, float64(t.Month()))
	b.put(element{4003, 0, 0, 6}, float64(t.Day()))
	b.put(element{4004, 0, 0, 5}, float64(t.Hour()))
	b.put(element{4005, 0, 0, 6}, float64(t.Minute()))
	b.put(element{5001, 5, -9000000, 25}, s.latitude)
	b.put(element{6001, 5, -18000000, 26}, s.longitude)
	b.put(element{7030, 1, -4000, 17}, s.height)
	b.put(element{7031, 1, -4000, 17}, s.height+1.2)
}
