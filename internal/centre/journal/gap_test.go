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
		for stream, limit := range map[string]int{"short": 300_000, "long": 1 << 30} {
			_, err := labtest.Channel(t, vhost.AMQP).QueueDeclare(stream, true, false, false, false, amqp.Table{
				"x-queue-type": "stream", "x-max-length-bytes": limit, "x-stream-max-segment-size-bytes": 100_000,
			})
			labtest.Must(t, err)
			j := journal.Journal{Stream: stream}
			labtest.Must(t, j.Endpoint.URLs.UnmarshalText([]byte(vhost.AMQP)))
			first, last := journal.NewEntry(journal.Marker), journal.NewEntry(journal.Marker)
			labtest.Must(t, j.Write(t.Context(), first))

			err = j.Each(t.Context(), journal.Oldest(), func(e *journal.Entry) (bool, error) {
				if e.ID == first.ID {
					writeSegments(t, j)
					return true, j.Write(t.Context(), last)
				}
				return e.ID != last.ID, nil
			})
			if told := errors.As(err, new(journal.Gap)); told != (stream == "short") || !told && err != nil {
				t.Errorf("the %s journal gave %v", stream, err)
			}
		}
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
