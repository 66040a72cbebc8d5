package api

// A Debtor is a station's latest gap, and how many it has.
type Debtor struct {
	Gap
	Missing int `json:"missing"`
}

// Missing is the reports that are past their deadline and have not arrived. The lists are pages, newest first.
type Missing struct {
	Coverage
	Count        int           `json:"count"`
	Causes       map[Cause]int `json:"causes"`
	Reports      []Gap         `json:"reports"`
	StationCount int           `json:"station_count"`
	Stations     []Debtor      `json:"stations"`
}
