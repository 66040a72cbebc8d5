package ledger

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

func TestARebuildDoesNotCountAGapAsKnown(t *testing.T) {
	f := newFixture(t)
	f.Journal.Stream = "short"
	_, err := f.channel.QueueDeclare("short", true, false, false, false, amqp.Table{
		"x-queue-type": "stream", "x-max-length-bytes": 300_000, "x-stream-max-segment-size-bytes": 100_000,
	})
	labtest.Must(t, err)
	f.write(0, 20)
	l, err := Open(f.Options)
	labtest.Must(t, err)
	defer l.Close()

	// The rebuild is held at its first entry, while the journal moves on.
	const end = 230
	x, reading := l.index, part{end: end}
	x.mu.Lock()
	done := make(chan error, 1)
	go func() { done <- x.indexPart(t.Context(), &reading, 0, agents{}) }()
	filler := broker.Message{Key: "short", Publishing: amqp.Publishing{Body: make([]byte, 50_000)}}
	conn, err := f.Journal.Endpoint.Dial(t.Context())
	labtest.Must(t, err)
	publisher, err := conn.Publisher(1)
	labtest.Must(t, err)
	for range end {
		labtest.Must(t, publisher.Send(filler))
	}
	oldest, err := f.Journal.First(t.Context(), journal.Oldest())
	labtest.Must(t, err)
	x.mu.Unlock()

	labtest.Must(t, labtest.Receive(t, "the part", done))
	if !reading.last || reading.start.Offset < oldest.Offset {
		t.Errorf("the journal starts at %d, and the part is %+v", oldest.Offset, reading)
	}
}
