package ledger

import (
	"encoding/binary"
	"time"
)

// TickLength is the period that a stored Tick covers.
const TickLength = 10 * time.Second

// The hops whose latency is measured.
const (
	StationToProvince = iota
	ProvinceToNational
	StationToNational
	Hops
)

const bounds = 15

// Bounds are the upper limits of a Latency's buckets.
func Bounds() [bounds]time.Duration {
	const ms, s = time.Millisecond, time.Second
	return [...]time.Duration{
		5 * ms,
		10 * ms,
		20 * ms,
		50 * ms,
		100 * ms,
		200 * ms,
		500 * ms,
		s,
		2 * s,
		5 * s,
		10 * s,
		30 * s,
		60 * s,
		300 * s,
		time.Hour,
	}
}

// A Latency counts reports by how long a hop took.
type Latency struct {
	// Buckets has one count for each of Bounds, and one for all that took longer.
	Buckets [bounds + 1]int64
	Millis  int64
	// WrongClock counts, in place of any bucket, the reports whose times cannot be compared.
	WrongClock int64
}

func (l *Latency) observe(took time.Duration, wrongClock bool) {
	if wrongClock || took < 0 {
		l.WrongClock++
		return
	}
	limits, i := Bounds(), 0
	for i < bounds && took > limits[i] {
		i++
	}
	l.Buckets[i]++
	l.Millis += took.Milliseconds()
}

// A Tick is the traffic of a period.
type Tick struct {
	Delivered, Repeated, Uplinked, Quarantined int64
	Latency                                    [Hops]Latency
}

// Add adds another period's traffic.
func (t *Tick) Add(other *Tick) {
	theirs := other.counters(make([]*int64, 0, 64))
	for i, mine := range t.counters(make([]*int64, 0, 64)) {
		*mine += *theirs[i]
	}
}

func (t *Tick) counters(all []*int64) []*int64 {
	all = append(all, &t.Delivered, &t.Repeated, &t.Uplinked, &t.Quarantined)
	for hop := range t.Latency {
		l := &t.Latency[hop]
		all = append(all, &l.Millis, &l.WrongClock)
		for i := range l.Buckets {
			all = append(all, &l.Buckets[i])
		}
	}
	return all
}

func (t *Tick) encode() (value []byte) {
	for _, n := range t.counters(make([]*int64, 0, 64)) {
		value = binary.AppendVarint(value, *n)
	}
	return value
}

func (t *Tick) addEncoded(value []byte) error {
	for _, n := range t.counters(make([]*int64, 0, 64)) {
		more, size := binary.Varint(value)
		if size <= 0 {
			return errDamaged
		}
		*n, value = *n+more, value[size:]
	}
	return nil
}

func tickKey(unix int64) []byte { return timeKey([]byte{keyTick}, unix) }

// Ticks returns the traffic between two times, in steps. Both from and step are multiples of TickLength.
func (l *Ledger) Ticks(from, to time.Time, step time.Duration) ([]Tick, error) {
	ticks, start, seconds := make([]Tick, (to.Sub(from)+step-1)/step), from.Unix(), int64(step/time.Second)
	return ticks, l.view(func(x *index) error {
		return x.scan(tickKey(start), tickKey(to.Add(time.Second-1).Unix()), func(key, value []byte) error {
			return ticks[(keyTime(key[1:])-start)/seconds].addEncoded(value)
		})
	})
}

// Total returns the traffic that was indexed as it passed, since the ledger was opened.
func (l *Ledger) Total() (total Tick) {
	l.locked(func(x *index) { total = x.total })
	return total
}
