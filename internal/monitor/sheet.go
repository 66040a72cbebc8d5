package monitor

import (
	"math/bits"
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
)

const (
	hour = 3600
	// reachBack is how far before a new journal's first entry reports are expected, if some station sent that far back.
	reachBack = 48 * hour
)

// A sheet is one code's reports in one hour. An hour has at most 60 scheduled times,
// so a set of them is a word, whose bit i stands for first + i*every.
type sheet struct {
	*owed
	hour         int64
	first, every int64
	all, due     uint64
	// Nearly every report is on time and nothing else, and is noted in perfect alone. Both are by series.
	perfect []uint64
	others  []outcome
	touched []bool
}

// An outcome is what became of one duty's reports in a sheet.
type outcome struct {
	owed, arrived, onTime, local, localOnTime, corrected, quarantined uint64
	repeats                                                           int64
}

func (s *sheet) slot(bit int) int64 { return s.first + int64(bit)*s.every }

// upTo returns the times at or before t.
func (s *sheet) upTo(t int64) uint64 {
	if t < s.first {
		return 0
	}
	return s.all & (1<<min((t-s.first)/s.every+1, 63) - 1)
}

func (s *sheet) owesAll(d *duty) bool { return !d.patchy && d.from <= s.hour && d.to >= s.hour+hour }

// flawless is the usual case, which needs no counting.
func (s *sheet) flawless(d *duty) bool {
	return d.series >= 0 && s.perfect[d.series] == s.all && s.owesAll(d)
}

func (s *sheet) outcome(d *duty) (o outcome) {
	if d.series >= 0 {
		if s.touched[d.series] {
			o = s.others[d.series]
		}
		p := s.perfect[d.series]
		o.arrived, o.onTime, o.local, o.localOnTime = o.arrived|p, o.onTime|p, o.local|p, o.localOnTime|p
	}
	if s.owesAll(d) {
		o.owed = s.all
		return o
	}
	for bit := range bits.Len64(s.all) {
		if d.owes(s.slot(bit)) {
			o.owed |= 1 << bit
		}
	}
	return o
}

// count sets c to the counts of the times in o.owed.
func (s *sheet) count(o *outcome, c *api.Counts) {
	among := func(set uint64) int64 { return int64(bits.OnesCount64(set & o.owed)) }
	c.Arrived, c.OnTime = among(o.arrived), among(o.onTime)
	c.Missing, c.Pending = among(s.due&^o.arrived), among(^s.due&^o.arrived)
	c.Corrected, c.Repeated = among(o.corrected), o.repeats
	c.Local, c.LocalOnTime = among(o.local), among(o.localOnTime)
	c.Derive()
}

// judge returns the flags by which the topic is rated.
func (t *Topic) judge() (arrived, onTime ledger.Cell) {
	if t.Names.Uplink != "" {
		return ledger.Confirmed, ledger.ConfirmedOnTime
	}
	return ledger.Arrived, ledger.ArrivedOnTime
}

func (t *Topic) fill(s *sheet) error {
	clear(s.perfect)
	clear(s.touched)
	arrived, onTime := t.judge()
	perfect := arrived | onTime | ledger.Arrived | ledger.ArrivedOnTime
	return t.Ledger.Scan(s.Code, s.first, s.slot(bits.Len64(s.all)-1)+1,
		func(slot int64, first int, cells ledger.Cells) {
			bit := uint64(1) << ((slot - s.first) / s.every)
			for i := range min(cells.Len(), s.series-first) { // The ledger may know more series than the roster.
				switch cell := cells.At(i); cell {
				case perfect:
					s.perfect[first+i] |= bit
				case 0:
				default:
					o := &s.others[first+i]
					if !s.touched[first+i] {
						*o, s.touched[first+i] = outcome{}, true
					}
					mark := func(set *uint64, flag ledger.Cell) {
						if cell&flag != 0 {
							*set |= bit
						}
					}
					mark(&o.arrived, arrived)
					mark(&o.onTime, onTime)
					mark(&o.local, ledger.Arrived)
					mark(&o.localOnTime, ledger.ArrivedOnTime)
					mark(&o.corrected, ledger.Corrected)
					mark(&o.quarantined, ledger.Quarantined)
					o.repeats += int64(cell.Repeats())
				}
			}
		})
}

// known returns the time from which the ledger can tell that a report of a code is missing.
func known(state ledger.State, o *owed) int64 {
	since := state.Since.Unix()
	switch {
	case state.Since.IsZero():
		return time.Now().Unix() + 1
	case state.Whole:
		return min(since, max(o.first, since-reachBack))
	}
	return since
}

// sheets shows visit the query's sheets, each code's from the newest hour back, with the duties that the query selects.
func (t *Topic) sheets(r *roster, q Query, visit func(s *sheet, duties []*duty)) error {
	if err := q.check(); err != nil {
		return err
	}
	state := t.Ledger.State()
	now := present(state).Unix()
	for _, o := range r.codes {
		duties := make([]*duty, 0, len(o.duties))
		for i := range o.duties {
			if d := &o.duties[i]; (q.Code == "" || q.Code == o.Code) && q.selects(d.id, d.name, d.centre) {
				duties = append(duties, d)
			}
		}
		if len(duties) == 0 {
			continue
		}
		s := &sheet{
			owed: o, every: int64(o.Every / time.Second),
			perfect: make([]uint64, o.series), others: make([]outcome, o.series), touched: make([]bool, o.series),
		}
		from := q.From.Unix()
		if q.fellDue {
			from -= int64(o.Deadline / time.Second)
		}
		from, to := max(from, known(state, o)), min(q.To.Add(time.Second-1).Unix(), now+1)
		for s.hour = (to - 1) / hour * hour; s.hour+hour > from; s.hour -= hour {
			s.first = o.Slot(time.Unix(max(s.hour, from)-1, 0)).Unix() + s.every
			s.all = ^uint64(0)
			if s.all = s.upTo(min(s.hour+hour, to) - 1); s.all == 0 {
				continue
			}
			s.due = s.upTo(now - int64(o.Deadline/time.Second) - 1)
			if err := t.fill(s); err != nil {
				return err
			}
			visit(s, duties)
		}
	}
	return nil
}

// tally shows visit the counts of each selected duty in each hour.
func (t *Topic) tally(r *roster, q Query, visit func(s *sheet, d *duty, c *api.Counts)) error {
	var c, flawless api.Counts
	return t.sheets(r, q, func(s *sheet, duties []*duty) {
		s.count(&outcome{owed: s.all, arrived: s.all, onTime: s.all, local: s.all, localOnTime: s.all}, &flawless)
		for _, d := range duties {
			if s.flawless(d) {
				visit(s, d, &flawless)
			} else if o := s.outcome(d); o.owed != 0 {
				s.count(&o, &c)
				visit(s, d, &c)
			}
		}
	})
}
