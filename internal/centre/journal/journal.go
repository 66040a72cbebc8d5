package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	offsetArgument = broker.StreamOffset
	// readAhead is the most entries that a reader asks for. It is small because the next may each hold a large file.
	readAhead = 64
	// answerWait bounds the wait for an entry that must exist.
	answerWait = 10 * time.Second
	// mostTries bounds the subscriptions that are made for one read.
	mostTries = 10
)

var (
	errNoStream = errors.New("the journal is not a stream")
	// ErrGone means that the journal no longer holds an entry.
	ErrGone = errors.New("the journal no longer holds that entry")
)

// A Journal is one topic's stream.
type Journal struct {
	Endpoint broker.Endpoint
	Stream   string
}

// Messages returns entries as they are published to a journal.
func Messages(stream string, entries ...*Entry) ([]broker.Message, error) {
	msgs := make([]broker.Message, len(entries))
	for i, e := range entries {
		body, err := e.Encode()
		if err != nil {
			return nil, err
		}
		msgs[i] = broker.Message{Key: stream, Publishing: amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}}
	}
	return msgs, nil
}

// Start is where a reader begins.
type Start struct{ argument any }

// Oldest is the first entry still held.
func Oldest() Start { return Start{"first"} }

// Newest is the first of the entries that were last written together.
func Newest() Start { return Start{"last"} }

// Now is the next entry to be written.
func Now() Start { return Start{"next"} }

// AtOffset is an offset, or the oldest entry if that one is gone. A reader
// of one that is yet to be written gets nothing before it: see [Journal.Check].
func AtOffset(offset int64) Start { return Start{offset} }

// AtTime is a little before t, by the broker's clock.
func AtTime(t time.Time) Start { return Start{t} }

// A Reader reads entries in order, and takes none away.
type Reader struct {
	journal  Journal
	from     Start
	open     func(Start) (*broker.Consumer, error)
	consumer *broker.Consumer
	last     *Position
	gaps     []Gap
}

// Read opens a reader, which is closed when ctx ends.
func (j Journal) Read(ctx context.Context, from Start) (*Reader, error) {
	return j.read(ctx, from, readAhead)
}

func (j Journal) read(ctx context.Context, from Start, ahead int) (*Reader, error) {
	r := &Reader{journal: j, from: from, open: func(at Start) (*broker.Consumer, error) {
		return j.Endpoint.Consume(ctx, broker.Subscription{
			Queue: j.Stream, Prefetch: ahead, MaxBytes: 4 << 20, Args: amqp.Table{offsetArgument: at.argument},
		})
	}}
	return r, r.subscribe()
}

// isCrash reports whether the broker has failed a reader, as it does one that subscribes while retention deletes a
// segment. A reader subscribes each time that it changes its prefetch.
func isCrash(err error) bool {
	failure, ok := errors.AsType[*amqp.Error](err)
	return ok && failure.Code == amqp.InternalError
}

// subscribe goes on after the last entry that was read.
func (r *Reader) subscribe() error {
	if r.last != nil {
		r.from = AtOffset(r.last.Offset + 1)
	}
	for tries := 1; ; tries++ {
		consumer, err := r.open(r.from)
		if err == nil {
			r.consumer = consumer
		}
		if !isCrash(err) || tries == mostTries {
			return err
		}
	}
}

func (r *Reader) take(ctx context.Context, limit int) ([]*amqp.Delivery, error) {
	for tries := 1; ; tries++ {
		deliveries, err := r.consumer.Next(ctx, limit)
		placeKnown := r.last != nil || r.from != Now()
		if !isCrash(err) || !placeKnown || tries == mostTries {
			return deliveries, err
		}
		if err := r.subscribe(); err != nil {
			return nil, err
		}
	}
}

// Next waits for an entry, and returns it with those that are already there.
// A stream has no end: [Journal.Mark] gives one to read up to. A slow reader may miss entries: see [Reader.GapBefore].
func (r *Reader) Next(ctx context.Context) ([]*Entry, error) {
	deliveries, err := r.take(ctx, readAhead)
	if err != nil {
		return nil, err
	}
	entries := make([]*Entry, len(deliveries))
	for i, d := range deliveries {
		entries[i], err = fromDelivery(d)
		if err != nil {
			return nil, err
		}
		if err := r.noteGap(ctx, entries[i]); err != nil {
			return nil, err
		}
	}
	_ = r.consumer.Ack(deliveries...) // For a stream an ack only asks for more. The next call meets a failure.
	return entries, nil
}

// Close ends the reader.
func (r *Reader) Close() { r.consumer.Close() }

// First returns the first entry at or after from. It fails if none comes in ten seconds.
func (j Journal) First(ctx context.Context, from Start) (*Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	r, err := j.read(ctx, from, 1)
	if err != nil {
		return nil, err
	}
	deliveries, err := r.take(ctx, 1)
	if err != nil {
		return nil, fmt.Errorf("read the journal %s: %w", j.Stream, err)
	}
	return fromDelivery(deliveries[0])
}

// Mark writes a marker and returns its position: every entry that was
// confirmed before the call stands before it.
func (j Journal) Mark(ctx context.Context) (Position, error) {
	marker := NewEntry(Marker)
	r, err := j.Read(ctx, Now())
	if err != nil {
		return Position{}, err
	}
	defer r.Close()
	if err := j.Write(ctx, marker); err != nil {
		return Position{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	var end Position
	err = r.Each(ctx, func(e *Entry) (bool, error) {
		end = e.Position
		return e.ID != marker.ID, nil
	})
	if err != nil {
		return Position{}, fmt.Errorf("find the end of the journal %s: %w", j.Stream, err)
	}
	return end, nil
}

// Check returns nil if the journal still holds the entry at p, and [ErrGone] if
// not. It needs an end that [Journal.Mark] gave after p was stored.
func (j Journal) Check(ctx context.Context, p, end Position) error {
	if p.Offset > end.Offset {
		return ErrGone
	}
	e, err := j.First(ctx, AtOffset(p.Offset))
	if err == nil && e.ID != p.ID {
		return ErrGone
	}
	return err
}
