package ledger

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
)

const (
	identityKeyBytes = 1 + 8 + 16
	// maxHours bounds the observation hours whose repeats are recognised, as wrong clocks can name any hour.
	maxHours = 5000
)

// identityKey starts with the observation time, so that the keys in use lie together and old ones can go as a range.
func identityKey(key []byte, observed int64, identity [16]byte) []byte {
	return append(timeKey(append(key, keyIdentity), observed), identity[:]...)
}

// observed returns the zero time for a report that has no observation time.
func observed(r *envelope.Report) time.Time { return stamp(r.OTime) }

func stamp(header string) (t time.Time) {
	if header != "" {
		t, _ = envelope.ParseTime(header)
	}
	return t
}

// A recording is one journal entry on its way into the index.
type recording struct {
	*index
	entry *journal.Entry
	// clocks are the agents as they were when the entry was written.
	clocks agents
	tick   Tick
}

// record adds an entry to what is pending, and returns its traffic.
func (x *index) record(e *journal.Entry, reports []*envelope.Report, clocks agents) (*Tick, error) {
	p := &x.pending
	p.size += 1 + len(reports) + len(e.Heartbeats)
	rec := &recording{index: x, entry: e, clocks: clocks}
	if time.Since(e.Time) > x.options.Retention {
		return &rec.tick, nil
	}
	p.newest = max(p.newest, e.Time.Unix())
	for _, h := range e.Heartbeats {
		if a := clocks.hear(h, e.Time); a != nil {
			x.agents.merge(a)
			p.agents[h.Sender] = true
		}
	}
	for _, rejection := range e.Rejections {
		p.postings.add(NameTerm(rejection.ID), e.Offset)
		reports = append(reports, &envelope.Report{Header: rejection.Header})
	}
	for _, r := range reports {
		if err := rec.report(r); err != nil {
			x.damaged.Store(true)
			return nil, err
		}
	}
	if len(reports) > 0 {
		at := floor(e.Time.Unix(), int64(TickLength/time.Second))
		p.ticks[at] = cmp.Or(p.ticks[at], &Tick{})
		p.ticks[at].Add(&rec.tick)
	}
	return &rec.tick, nil
}

func (rec *recording) report(r *envelope.Report) error {
	at := observed(r)
	for _, term := range [...]Term{NameTerm(r.UUID), NameTerm(r.FileName), SourceTerm(r.Source(), at)} {
		rec.pending.postings.add(term, rec.entry.Offset)
	}
	reached, inTime := Arrived, ArrivedOnTime
	switch rec.entry.Kind {
	case journal.Delivered, journal.Large:
		rec.tick.Delivered++
		rec.remember(r, at.Unix())
	case journal.Repeated:
		rec.tick.Repeated++
		reached, inTime = oneRepeat, 0
	case journal.Uplinked:
		rec.tick.Uplinked++
		reached, inTime = Confirmed, ConfirmedOnTime
	default:
		rec.tick.Quarantined++
		reached, inTime = Quarantined, 0
	}
	if rec.entry.Fetched { // Another province accounts for it.
		return nil
	}
	if inTime != 0 && r.Resend == "" {
		rec.measure(r)
	}
	if reached == Arrived && (strings.HasPrefix(r.BBB, "CC") || strings.HasPrefix(r.BBB, "AA")) {
		reached |= Corrected
	}
	return rec.count(r, at, reached, inTime)
}

func (rec *recording) remember(r *envelope.Report, observed int64) {
	hours, hour, now := rec.progress.Hours, floor(observed, hourSeconds), rec.entry.Time.Unix()
	span, known := hours[hour]
	switch {
	case known && span[0] <= now && now <= span[1]:
	case known:
		hours[hour] = [2]int64{min(span[0], now), max(span[1], now)}
	case len(hours) < maxHours || max(now-hour, hour-now) < daySeconds:
		hours[hour] = [2]int64{now, now}
	default:
		return
	}
	var key [identityKeyBytes]byte
	identityKey(key[:0], observed, r.Identity())
	rec.pending.identities = append(rec.pending.identities, key)
}

// measure takes the entry's time as the end of the hop into this tier, or of the uplink's.
func (rec *recording) measure(r *envelope.Report) {
	sent, relayed, now := stamp(cmp.Or(r.Resend, r.SendTime)), stamp(r.RelayTime), rec.entry.Time
	wrong, hops := rec.clocks[r.Sender].clockWrong(now), &rec.tick.Latency
	if !rec.options.National && rec.entry.Kind.Passed() {
		hops[StationToProvince].observe(now.Sub(sent), wrong)
		return
	}
	if !relayed.IsZero() {
		wrong = wrong || relayed.Before(sent)
		hops[ProvinceToNational].observe(now.Sub(relayed), false)
		if rec.options.National {
			hops[StationToProvince].observe(relayed.Sub(sent), wrong)
		}
	}
	hops[StationToNational].observe(now.Sub(sent), wrong)
}

// count marks the cell that a report answers.
func (rec *recording) count(r *envelope.Report, observed time.Time, reached, inTime Cell) error {
	c := rec.codes[r.Code]
	if c == nil {
		return nil
	}
	slot, answers := c.Answers(observed, r.Station == "")
	age := rec.entry.Time.Sub(slot)
	if !answers || age > rec.options.Retention || age < -24*time.Hour {
		return nil
	}
	n, ok := rec.enter(c, &r.Header, slot.Unix(), inTime != 0, reached == Quarantined)
	if !ok {
		return nil
	}
	if age <= c.Deadline {
		reached |= inTime
	}
	id := chunk{c, slot.Unix(), n / chunkCells}
	cells, loaded := rec.pending.cells[id]
	if !loaded {
		rec.pending.size++
		load := func(value []byte) error { cells = slices.Clone(value); return nil }
		if err := rec.get(cellsKey(c.Code, id.slot, id.number), load); err != nil {
			return err
		}
	}
	rec.pending.cells[id] = cells.add(n%chunkCells, reached)
	return nil
}
