package deliver

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/metrelay/metrelay/consumer"
	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const piecesAtOnce = 4

// A Forwarder publishes reports to another broker: to Exchange under their own keys, or straight to Queue.
type Forwarder struct {
	To              broker.Endpoint
	Exchange, Queue string
	Form            envelope.Form

	conn      *broker.Conn
	publisher *broker.Publisher
	// sentPieces says how far each large file has gone, by its path. Only TakeFile uses it.
	sentPieces map[string]int
}

// Batch is the confirm window.
func (*Forwarder) Batch() int { return 500 }

// Take counts a report as taken when the other broker has routed and stored it.
func (f *Forwarder) Take(ctx context.Context, reports []*envelope.Report) (taken int, err error) {
	if f.conn == nil || f.conn.Err() != nil {
		if f.conn, err = f.To.Dial(ctx); err != nil {
			return 0, err
		}
		if f.publisher, err = f.conn.Publisher(f.Batch()); err != nil {
			f.conn.Close()
			return 0, err
		}
		reports = reports[:1] // If this is the one that was refused, the others are not repeated at every attempt.
	}
	messages := make([]broker.Message, len(reports))
	for i, r := range reports {
		messages[i] = broker.Message{
			Exchange:   f.Exchange,
			Key:        cmp.Or(f.Queue, r.Key),
			Publishing: r.Publishing(f.Form),
		}
	}
	for i, confirm := range f.publisher.Publish(messages...) {
		if err := confirm.Wait(); err != nil {
			f.conn.Close()
			return i, err
		}
	}
	return len(reports), nil
}

// TakeFile sends a large file on in pieces, over a connection of its own. Only a broker of metrelay can take them.
func (f *Forwarder) TakeFile(ctx context.Context, file consumer.File) error {
	if f.Queue != "" {
		return fmt.Errorf("%w %q: a large file goes only to an exchange", errRejected, file.FileName)
	}
	body, err := os.Open(file.Path)
	if err != nil {
		return err
	}
	defer body.Close()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	onward := Forwarder{To: f.To, Exchange: f.Exchange, Form: envelope.Raw}
	if f.sentPieces == nil {
		f.sentPieces = map[string]int{}
	}
	for f.sentPieces[file.Path] < file.Pieces() {
		first := f.sentPieces[file.Path]
		pieces := make([]*envelope.Report, min(piecesAtOnce, file.Pieces()-first))
		for i := range pieces {
			if pieces[i], err = file.ReadPiece(body, first+i); err != nil {
				return err
			}
		}
		taken, err := onward.Take(ctx, pieces)
		if f.sentPieces[file.Path] += taken; err != nil {
			return err
		}
	}
	delete(f.sentPieces, file.Path)
	return nil
}
