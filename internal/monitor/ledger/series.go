package ledger

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/catalog"
)

const (
	// maxSeries and maxName bound the memory that senders can claim by inventing stations.
	maxSeries = 500_000
	maxName   = 64
	// maxUnproven bounds the series that quarantined headers, which nobody has checked, may add.
	maxUnproven = 10_000
)

// A Series is one source's reports of one scheduled code. Its number is its place among the code's series.
type Series struct {
	// Source is the station, or the sender of files that cover many. It is empty where a number is free.
	Source string `json:"source"`
	Sender string `json:"sender"`
	Centre string `json:"centre"`
	Many   bool   `json:"many,omitempty"`
	// First is the earliest scheduled time that was answered, or 0 if all went to quarantine.
	First int64 `json:"first"`
	// LastDay is the start of the latest day with a report.
	LastDay int64 `json:"last"`
	// Until is set once it has been quiet for the retention, to the time from which it is no longer expected.
	Until int64 `json:"until,omitempty"`
}

type code struct {
	catalog.Entry
	series  []Series
	numbers map[string]int
	free    []int
}

type seriesID struct {
	code   *code
	number int
}

func (id seriesID) key() []byte {
	return binary.BigEndian.AppendUint32(codeKey(keySeries, id.code.Code), uint32(id.number))
}

func scheduledCodes(c *catalog.Catalog) map[string]*code {
	codes := map[string]*code{}
	for _, e := range c.Entries() {
		if e.Every > 0 {
			codes[e.Code] = &code{Entry: e, numbers: map[string]int{}}
		}
	}
	return codes
}

func (x *index) loadSeries() error {
	for _, c := range x.codes {
		err := x.scan(seriesID{c, 0}.key(), seriesID{c, maxSeries}.key(), func(_, value []byte) error {
			var s Series
			err := json.Unmarshal(value, &s)
			if s.Source == "" {
				c.free = append(c.free, len(c.series))
			} else {
				c.numbers[s.Source] = len(c.series)
			}
			if s.Source != "" && s.First == 0 {
				x.unproven++
			}
			c.series = append(c.series, s)
			return err
		})
		if err != nil {
			return err
		}
		x.seriesCount += len(c.series)
	}
	return nil
}

// enter returns the number of a report's series, which it makes or brings up to date.
func (x *index) enter(c *code, h *envelope.Header, slot int64, arrived, quarantined bool) (int, bool) {
	source := h.Source()
	n, known := c.numbers[source]
	switch {
	case known:
	case source == "" || max(len(source), len(h.Sender), len(h.Centre)) > maxName:
		return 0, false
	case quarantined && x.unproven >= maxUnproven:
		x.warnFull("stations that are known only from quarantine", maxUnproven)
		return 0, false
	case len(c.free) > 0:
		n, c.free = c.free[0], c.free[1:]
	case x.seriesCount < maxSeries:
		n, c.series = len(c.series), append(c.series, Series{})
		x.seriesCount++
	default:
		x.warnFull("pairs of station and code", maxSeries)
		return 0, false
	}
	s := c.series[n]
	if !known {
		s.Source = strings.Clone(source) // A header may be a slice of its whole bundle.
		c.numbers[s.Source] = n
		x.unproven++
	}
	if day := floor(slot, daySeconds); !known || arrived && (day > s.LastDay || s.First == 0) {
		s.LastDay, s.Many, s.Centre, s.Sender = max(day, s.LastDay), h.Station == "", strings.Clone(h.Centre), s.Source
		s.Until = 0
		if h.Sender != source {
			s.Sender = strings.Clone(h.Sender)
		}
	}
	if arrived && (s.First == 0 || slot < s.First) {
		// The series is now expected on the days up to what was its first.
		for day := floor(slot, daySeconds); day < s.First; day += daySeconds {
			x.pending.days[day] = true
		}
		if s.First == 0 {
			x.unproven--
		}
		x.pending.newSeries, s.First = x.pending.newSeries || s.First == 0, slot
	}
	if old, id := c.series[n], (seriesID{c, n}); s != old {
		old.LastDay = s.LastDay
		c.series[n], x.pending.series[id] = s, x.pending.series[id] || s != old
	}
	return n, true
}

// warnFull speaks once an hour for each limit.
func (x *index) warnFull(what string, limit int) {
	if time.Since(x.warned[limit]) > time.Hour {
		x.warned[limit] = time.Now()
		x.options.Log.Warn().Msgf("the ledger has reached its limit of %d %s, and does not count further ones",
			limit, what)
	}
}

// Series returns the series of each code that has any. It gives the same slices, which
// must not be changed, until a series changes in more than LastDay.
func (l *Ledger) Series() (all map[string][]Series) {
	l.locked(func(x *index) {
		all = map[string][]Series{}
		for name, c := range x.codes {
			if x.published[name] == nil && len(c.series) > 0 {
				x.published[name] = slices.Clone(c.series)
			}
		}
		maps.Copy(all, x.published)
	})
	return all
}
