package dispatch

import (
	"errors"
	"slices"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// settleEvery lets small batches share a journal entry and an ack. It delays no copy.
const settleEvery = 50 * time.Millisecond

// settleAll acks a batch only when it is placed, and then in the journal. So a report in the journal needs no second
// delivery, and its repeat can be dropped.
func (p *pipeline) settleAll() (err error) {
	for {
		group, size := nextGroup(p.placed)
		if group == nil {
			return err
		}
		if err == nil {
			err = p.journal(group)
		}
		if err == nil {
			err = p.ack(group)
		}
		if err != nil {
			p.session.Fail(err)
		}
		p.dispatcher.subscribers.end(group)
		p.settled <- size
		if size < smallSize && p.mayWait {
			broker.Sleep(p.session.Taking, settleEvery)
		}
	}
}

func (p *pipeline) journal(group []*batch) error {
	d := p.dispatcher
	fetched := p.queue == d.Names.Remote
	var entries, pieces []*journal.Entry
	for _, b := range merged(group) {
		for _, r := range b.reports {
			if r.IsPiece() {
				pieces = append(pieces, b.pieceEntry(r, fetched))
			}
		}
		b.reports = slices.DeleteFunc(b.reports, (*envelope.Report).IsPiece)
		entries = append(entries, b.entries(fetched)...)
	}
	msgs, entriesErr := journal.Messages(d.Names.Journal, entries...)
	more, piecesErr := journal.Messages(d.Names.PieceStream, pieces...)
	err := errors.Join(entriesErr, piecesErr)
	if err == nil {
		err = p.own.Put(p.session.Open, append(msgs, more...)...)
	}
	if err != nil {
		return err
	}
	for _, b := range group {
		d.repeats.note(b, true)
	}
	return nil
}

func (p *pipeline) ack(group []*batch) error {
	deliveries := group[0].deliveries
	for _, b := range group[1:] {
		deliveries = append(deliveries, b.deliveries...)
	}
	return p.source.Ack(deliveries...)
}

// merged joins the batches of one table and one second, under the time of the last. Rates and replays go by the second.
func merged(group []*batch) (joined []*batch) {
	var last *batch
	for _, b := range group {
		if last == nil || last.table != b.table || last.time.Unix() != b.time.Unix() {
			last = &batch{table: b.table}
			joined = append(joined, last)
		}
		last.time = b.time
		last.reports, last.repeats = append(last.reports, b.reports...), append(last.repeats, b.repeats...)
		last.heartbeats, last.copies = append(last.heartbeats, b.heartbeats...), append(last.copies, b.copies...)
	}
	return joined
}

func (b *batch) entries(fetched bool) (entries []*journal.Entry) {
	for part := range bundle.Split(b.reports) {
		e := journal.NewEntry(journal.Delivered, part...)
		e.Time, e.Fetched, e.Late = b.time.UTC(), fetched, b.lateAmong(part)
		entries = append(entries, e)
	}
	for part := range bundle.Split(b.repeats) {
		entries = append(entries, journal.NewEntry(journal.Repeated, part...))
	}
	if len(b.heartbeats) > 0 {
		heard := journal.NewEntry(journal.Heard)
		heard.Heartbeats = b.heartbeats
		entries = append(entries, heard)
	}
	return entries
}

// lateAmong serves the measure of deadlines, so it leaves out the subscribers that have none.
func (b *batch) lateAmong(part []*envelope.Report) map[string]journal.Subset {
	subsets := map[string]journal.Subset{}
	for _, c := range b.copies {
		if len(c.late) == 0 || c.route.Deadline == 0 {
			continue
		}
		late := map[*envelope.Report]bool{}
		for _, r := range c.late {
			late[r] = true
		}
		for place, r := range part {
			if late[r] {
				subsets[c.route.Name] = subsets[c.route.Name].With(place)
			}
		}
	}
	return subsets
}
