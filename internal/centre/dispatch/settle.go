package dispatch

import (
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// groupSize bounds the batches that are settled together, so that others are under way meanwhile.
const groupSize = workingSize / 4

// settleAll settles the batches that have gathered, a group at a time, so that each wait for the broker serves many.
func (p *pipeline) settleAll() (err error) {
	for first := range p.published {
		group, size := []*batch{first}, first.size
		for len(p.published) > 0 && size < groupSize {
			next := <-p.published
			group, size = append(group, next), size+next.size
		}
		if err == nil {
			err = p.settle(group)
		}
		if err != nil {
			p.session.Fail(err)
		}
		p.dispatcher.subscribers.end(group)
		p.settled <- size
	}
	return err
}

// settle acks a group only when each of its reports is with every subscriber or in that one's overflow, and then in
// the journal. So a report in the journal needs no second delivery, and its repeat can be dropped.
func (p *pipeline) settle(group []*batch) error {
	if err := p.place(group); err != nil {
		return err
	}
	if err := p.journal(group); err != nil {
		return err
	}
	return p.ack(group)
}

// place returns once everything in a group has its next holder.
func (p *pipeline) place(group []*batch) error {
	ctx := p.session.Open
	late := map[*Subscriber]*lateReports{}
	for _, b := range group {
		for _, c := range b.copies {
			refusal, err := c.await(p.copies)
			if errors.Is(err, broker.ErrUnconfirmed) {
				c.to.noteSilence()
			}
			if err != nil {
				return err
			}
			c.to.noteOutcome(c, refusal)
			if len(c.late) > 0 {
				late[c.to] = late[c.to].with(c, b.time)
			}
		}
	}
	var puts errgroup.Group
	for to, reports := range late {
		puts.Go(func() error { return to.keep(ctx, p.own, reports) })
	}
	for _, b := range group {
		if len(b.rejects.Messages) > 0 {
			puts.Go(func() error { return b.rejects.Put(ctx, p.own) })
		}
	}
	return puts.Wait()
}

func (p *pipeline) journal(group []*batch) error {
	d := p.dispatcher
	var entries []*journal.Entry
	for _, b := range group {
		d.repeats.note(b, false)
		entries = append(entries, b.entries(p.queue == d.Names.Remote)...)
	}
	msgs, err := journal.Messages(d.Names.Journal, entries...)
	if err == nil {
		err = p.own.Put(p.session.Open, msgs...)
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
