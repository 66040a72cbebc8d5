package agent

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A Bandwidth is bits a second, written as 32kbit or 2Mbit. 0 is no limit.
type Bandwidth int64

var bandwidthShape = regexp.MustCompile(`^(\d{1,6}(?:\.\d+)?) ?([km])(?:bit(?:/s)?|bps)$`)

// UnmarshalText reads a bandwidth.
func (b *Bandwidth) UnmarshalText(text []byte) error {
	if string(text) == "0" {
		*b = 0
		return nil
	}
	if m := bandwidthShape.FindStringSubmatch(strings.ToLower(string(text))); m != nil {
		n, _ := strconv.ParseFloat(m[1], 64) // the pattern has checked it
		if *b = Bandwidth(n * map[string]float64{"k": 1e3, "m": 1e6}[m[2]]); *b >= 8e3 && *b <= 10e9 {
			return nil
		}
	}
	return fmt.Errorf("%q is not a bandwidth from 8kbit to 10000Mbit, or 0 for no limit", text)
}

// MarshalText writes a bandwidth.
func (b Bandwidth) MarshalText() ([]byte, error) {
	if b == 0 {
		return []byte("0"), nil
	}
	return fmt.Appendf(nil, "%gMbit", float64(b)/1e6), nil
}
