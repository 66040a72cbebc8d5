package dispatch

import (
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// groupSize bounds the batches that take a step together, so that others are under way meanwhile.
const groupSize = workingSize / 4

// nextGroup waits for a batch, and returns it with those that have gathered, so that each wait for the broker
// serves many. It returns none once the channel is closed.
func nextGroup(batches <-chan *batch) (group []*batch, size int) {
	for b := range batches {
		group, size = append(group, b), size+b.size
		if len(batches) == 0 || size >= groupSize {
			break
		}
	}
	return group, size
}

// placeAll passes on each batch that it has placed. After a failure it passes on none.
func (p *pipeline) placeAll() (err error) {
	defer close(p.placed)
	for {
		group, _ := nextGroup(p.published)
		if group == nil {
			return err
		}
		if err == nil {
			err = p.place(group)
		}
		if err != nil {
			p.session.Fail(err)
			p.dispatcher.subscribers.end(group)
			continue
		}
		for _, b := range group {
			p.dispatcher.repeats.note(b, false)
			close(b.placed)
			p.placed <- b
		}
	}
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
			// A piece that has no room is not counted as skipped: its file is, if there is none at its end either.
			c.skipped = len(c.late) > 0 && c.late[0].IsPiece() && !c.to.overflow.HasPieceRoom()
			if len(c.late) > 0 && !c.skipped {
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
	return errors.Join(p.park(group), puts.Wait())
}
