package monitor

import (
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
)

const chartPoints = 120

// hopNames are the hops as named in the API and the metrics.
func hopNames() [ledger.Hops]string {
	return [...]string{
		ledger.StationToProvince:  "station-province",
		ledger.ProvinceToNational: "province-national",
		ledger.StationToNational:  "station-national",
	}
}

func newHop(name string, l *ledger.Latency) api.Hop {
	h := api.Hop{Hop: name, WrongClock: l.WrongClock}
	for _, n := range l.Buckets {
		h.Measured += n
	}
	if h.Measured == 0 {
		return h
	}
	shares := map[time.Duration]*float64{
		time.Second:      &h.Within1s,
		2 * time.Second:  &h.Within2s,
		10 * time.Second: &h.Within10s,
	}
	var below int64
	var lower time.Duration
	for i, upper := range ledger.Bounds() {
		percentile := func(into *float64, share float64) {
			if rank := share*float64(h.Measured) - float64(below); rank > 0 {
				*into = (lower + time.Duration(float64(upper-lower)*min(1,
					rank/float64(l.Buckets[i])))).Round(time.Millisecond).Seconds()
			}
		}
		percentile(&h.Median, 0.5)
		percentile(&h.P99, 0.99)
		if below, lower = below+l.Buckets[i], upper; shares[upper] != nil {
			*shares[upper] = float64(below*10000/h.Measured) / 100
		}
	}
	return h
}

func newFlow(from time.Time, length time.Duration, t *ledger.Tick) api.Flow {
	f := api.Flow{
		From: from.UTC(), Seconds: min(length, time.Since(from)).Round(time.Millisecond).Seconds(),
		Delivered: t.Delivered, Repeated: t.Repeated, Uplinked: t.Uplinked, Quarantined: t.Quarantined,
	}
	for i, name := range hopNames() {
		f.Hops = append(f.Hops, newHop(name, &t.Latency[i]))
	}
	return f
}

// Traffic is the flow of a period, in all and in steps.
type Traffic struct {
	api.Flow
	Steps []api.Flow `json:"steps"`
}

// Traffic returns the flow in the query's period, widened to whole ticks of ten seconds.
func (t *Topic) Traffic(q Query) (Traffic, error) {
	if err := q.check(); err != nil {
		return Traffic{}, err
	}
	from := q.From.Truncate(ledger.TickLength)
	step := max(ledger.TickLength, (q.To.Sub(from) / chartPoints).Round(ledger.TickLength))
	ticks, err := t.Ledger.Ticks(from, q.To, step)
	var result Traffic
	var total ledger.Tick
	for i := range ticks {
		total.Add(&ticks[i])
		result.Steps = append(result.Steps, newFlow(from.Add(time.Duration(i)*step), step, &ticks[i]))
	}
	result.Flow = newFlow(from, q.To.Sub(from), &total)
	return result, err
}
