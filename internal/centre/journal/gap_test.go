package journal_test

import (
	"errors"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

func TestAReaderTellsOfDroppedEntriesAndOfNoOtherJump(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) {
		if _, err := readBehindAWriter(t, newJournal(t, vhost, 1<<30)); err != nil {
			t.Errorf("the long journal gave %v", err)
		}
		j := newJournal(t, vhost, 300_000)
		first, err := readBehindAWriter(t, j)
		if !errors.As(err, new(journal.Gap)) {
			t.Fatalf("the short journal gave %v", err)
		}
		awaitGone(t, j, first)
	})
}

func newJournal(t *testing.T, vhost lab.Access, limit int) journal.Journal {
	t.Helper()
	j := journal.Journal{Stream: labtest.Unique("journal")}
	_, err := labtest.Channel(t, vhost.AMQP).QueueDeclare(j.Stream, true, false, false, false, amqp.Table{
		"x-queue-type": "stream", "x-max-length-bytes": limit, "x-stream-max-segment-size-bytes": 100_000,
	})
	labtest.Must(t, err)
	labtest.Must(t, j.Endpoint.URLs.UnmarshalText([]byte(vhost.AMQP)))
	return j
}

// readBehindAWriter reads a journal to its end, but stays at the first entry while many segments are written.
func readBehindAWriter(t *testing.T, j journal.Journal) (journal.Position, error) {
	t.Helper()
	first, last := journal.NewEntry(journal.Marker), journal.NewEntry(journal.Marker)
	labtest.Must(t, j.Write(t.Context(), first))
	err := j.Each(t.Context(), journal.Oldest(), func(e *journal.Entry) (bool, error) {
		if e.ID == first.ID {
			writeSegments(t, j)
			labtest.Must(t, j.Write(t.Context(), last))
		}
		return e.ID != last.ID, nil
	})
	return first.Position, err
}

// awaitGone waits until a reader that resumes from a position is told that it is lost.
func awaitGone(t *testing.T, j journal.Journal, from journal.Position) {
	t.Helper()
	labtest.Eventually(t, "the loss to show", func() bool {
		end, err := j.Mark(t.Context())
		return err == nil && errors.Is(j.Check(t.Context(), from, end), journal.ErrGone)
	})
}

func writeSegments(t *testing.T, j journal.Journal) {
	t.Helper()
	conn, err := j.Endpoint.Dial(t.Context())
	labtest.Must(t, err)
	defer conn.Close()
	publisher, err := conn.Publisher(1)
	labtest.Must(t, err)
	filler := broker.Message{Key: j.Stream, Publishing: amqp.Publishing{Body: make([]byte, 50_000)}}
	for range 200 {
		labtest.Must(t, publisher.Send(filler))
	}
}
