package api

// Counts are scheduled reports by what became of them. In a province with an uplink, a report has
// arrived when the national centre has confirmed it, and Local counts arrivals in the province itself.
type Counts struct {
	// Expected is Arrived and Missing together.
	Expected int64 `json:"expected"`
	// Arrived is OnTime and Late together.
	Arrived int64 `json:"arrived"`
	OnTime  int64 `json:"on_time"`
	Late    int64 `json:"late"`
	Missing int64 `json:"missing"`
	// Pending reports have not arrived, and their deadline has not passed.
	Pending     int64 `json:"pending"`
	Corrected   int64 `json:"corrected"`
	Repeated    int64 `json:"repeated"`
	Local       int64 `json:"local"`
	LocalOnTime int64 `json:"local_on_time"`
}

// Add adds d to c.
func (c *Counts) Add(d *Counts) {
	c.Expected += d.Expected
	c.Arrived += d.Arrived
	c.OnTime += d.OnTime
	c.Late += d.Late
	c.Missing += d.Missing
	c.Pending += d.Pending
	c.Corrected += d.Corrected
	c.Repeated += d.Repeated
	c.Local += d.Local
	c.LocalOnTime += d.LocalOnTime
}

// Derive fills in what follows from the rest.
func (c *Counts) Derive() { c.Expected, c.Late = c.Arrived+c.Missing, c.Arrived-c.OnTime }

// A Row is the counts of one station, centre, code or period.
type Row struct {
	Key    string `json:"key"`
	Name   string `json:"name,omitempty"`
	Centre string `json:"centre,omitempty"`
	Counts
	// The rates are percentages of Expected, and null where nothing was.
	ArrivalRate *float64 `json:"arrival_rate"`
	OnTimeRate  *float64 `json:"on_time_rate"`
}

// Rated fills in the rates. It rounds down, so that 100 means all.
func (r Row) Rated() Row {
	if r.Expected > 0 {
		r.ArrivalRate = new(float64(r.Arrived*10000/r.Expected) / 100)
		r.OnTimeRate = new(float64(r.OnTime*10000/r.Expected) / 100)
	}
	return r
}

// A Table is a page of rows, and the total of all.
type Table struct {
	Coverage
	By    string `json:"by"`
	Rows  []Row  `json:"rows"`
	Count int    `json:"count"`
	Total Row    `json:"total"`
}
