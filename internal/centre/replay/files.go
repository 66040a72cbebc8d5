package replay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/dispatch"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/large"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// sendPieces passes each piece of the large file in an entry to send. If they are no longer held, it sends none and
// returns [large.ErrGone].
func (p *Replayer) sendPieces(ctx context.Context, e *journal.Entry, send func([]*envelope.Report) error) error {
	file, err := large.Open(ctx, journal.Journal{Endpoint: p.Journal.Endpoint, Stream: p.Names.PieceStream}, e)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.CheckHeld(); err != nil {
		return err
	}
	for number := range file.File.Pieces() {
		piece, err := file.Piece(number)
		if err == nil {
			err = send([]*envelope.Report{piece})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// giveFile is sendPieces for a subscriber that is owed the file, and so has a gap without it.
// It returns once all that was gathered before is given too.
func (p *Replayer) giveFile(ctx context.Context, subscription string, e *journal.Entry, gathered *gatherer) error {
	err := p.sendPieces(ctx, e, gathered.send)
	if errors.Is(err, large.ErrGone) {
		err = p.NoteGap(subscription, err.Error())
	}
	if err != nil {
		return err
	}
	return gathered.flush()
}

// GivePiece is that of [large.Subscribers].
func (p *Replayer) GivePiece(
	ctx context.Context, client broker.Client, subscription string, piece *envelope.Report, arrived time.Time,
) (bool, error) {
	s, active := p.subscribers.Load(subscription)
	if !active {
		return false, fmt.Errorf("dispatch does not serve %s yet", subscription)
	}
	return s.(*dispatch.Subscriber).GivePiece(ctx, client, piece, arrived)
}
