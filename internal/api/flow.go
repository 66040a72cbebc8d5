package api

import "time"

// A Hop is how long reports took over one hop.
type Hop struct {
	Hop string `json:"hop"`
	// Measured reports make up the shares and the percentiles. Those with a WrongClock are counted apart.
	Measured   int64 `json:"measured"`
	WrongClock int64 `json:"wrong_clock"`
	// The shares are percentages.
	Within1s  float64 `json:"within_1s"`
	Within2s  float64 `json:"within_2s"`
	Within10s float64 `json:"within_10s"`
	// The percentiles are in seconds, interpolated within a bucket, and at most an hour.
	Median float64 `json:"median"`
	P99    float64 `json:"p99"`
}

// A Flow is the reports that passed in a period, by the time at which they did.
type Flow struct {
	From        time.Time `json:"from"`
	Seconds     float64   `json:"seconds"`
	Delivered   int64     `json:"delivered"`
	Repeated    int64     `json:"repeated"`
	Uplinked    int64     `json:"uplinked"`
	Quarantined int64     `json:"quarantined"`
	Hops        []Hop     `json:"hops"`
}
