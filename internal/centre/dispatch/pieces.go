package dispatch

import (
	"context"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// piecePrefetch keeps the pipeline of pieces busy, and no more.
	piecePrefetch = 8
	// mostAhead is how many messages may wait in a subscriber's queue for a piece to be added. Otherwise the piece
	// goes to the overflow, so that a large file does not stand in front of the reports that follow it.
	mostAhead = 2
)

// awaitParking leaves the pieces in their queue while the uplink has no room for them.
// It reports false once the session stops.
func (p *pipeline) awaitParking() bool {
	d := p.dispatcher
	return p.queue != d.Names.Pieces || d.Parking == nil || d.Parking.AwaitPieceRoom(p.session.Taking)
}

// park returns once the uplink has stored a group's pieces. Those of other provinces do not go back up.
func (p *pipeline) park(group []*batch) error {
	d := p.dispatcher
	if d.Parking == nil || p.queue == d.Names.Remote {
		return nil
	}
	var pieces []*envelope.Report
	for _, b := range group {
		for _, r := range b.reports {
			if r.IsPiece() {
				pieces = append(pieces, r)
			}
		}
	}
	return d.Parking.FillPieces(p.session.Open, p.own, pieces...)
}

// takesPieceNow reports whether a subscriber's queue is short enough for a piece. With no consumer, it is.
func takesPieceNow(client broker.Client, to *routing.Route) bool {
	state, err := client.Inspect(to.ForPieces().Queue)
	return err != nil || state.Consumers == 0 || state.Messages <= mostAhead // A publish meets the failure again.
}

// pieceEntry is a piece as its stream keeps it.
func (b *batch) pieceEntry(piece *envelope.Report, fetched bool) *journal.Entry {
	e := journal.NewEntry(journal.Delivered, piece)
	e.Time, e.Fetched = b.time.UTC(), fetched
	for _, c := range b.copies {
		if c.reports[0] == piece && !c.skipped {
			e.Given = append(e.Given, c.route.Name)
		}
	}
	return e
}

// GivePiece returns once the subscriber's overflow has stored a piece that it lacks. If that has no room, it reports
// false, and a record says that the subscriber has skipped a report that arrived at a time.
func (s *Subscriber) GivePiece(
	ctx context.Context, client broker.Client, piece *envelope.Report, arrived time.Time,
) (bool, error) {
	if !s.overflow.HasPieceRoom() {
		return false, s.dispatcher.Records.NoteSkipped(s.name, overflow.Skipped{Count: 1, From: arrived, To: arrived})
	}
	return true, s.overflow.FillPieces(ctx, s.dispatcher.store(client), piece)
}
