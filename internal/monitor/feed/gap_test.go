package feed_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/monitor/feed"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

// An unbuffered response stops the feed as soon as its consumer stops reading.
type unbuffered struct {
	http.ResponseWriter
	pipe *io.PipeWriter
}

func (u unbuffered) Write(p []byte) (int, error)    { return u.pipe.Write(p) }
func (unbuffered) Flush()                           {}
func (unbuffered) SetWriteDeadline(time.Time) error { return nil }

func TestAPausedStreamIsToldWhatItMissed(t *testing.T) {
	t.Parallel()
	address := labtest.Vhost(t).AMQP
	_, err := labtest.Channel(t, address).QueueDeclare("S", true, false, false, false, amqp.Table{
		"x-queue-type": "stream", "x-max-length-bytes": 300_000, "x-stream-max-segment-size-bytes": 100_000,
	})
	labtest.Must(t, err)
	j := journal.Journal{Stream: "S"}
	labtest.Must(t, j.Endpoint.URLs.UnmarshalText([]byte(address)))
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	body, pipe := io.Pipe()
	defer body.Close()
	go func() {
		defer pipe.Close()
		request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/events", nil)
		feed.New(j, func() *stationlist.List { return nil }).Events(unbuffered{httptest.NewRecorder(), pipe}, request)
	}()
	_, err = body.Read(make([]byte, 1))
	labtest.Must(t, err)

	conn, err := j.Endpoint.Dial(ctx)
	labtest.Must(t, err)
	publisher, err := conn.Publisher(1)
	labtest.Must(t, err)
	filler := broker.Message{Key: "S", Publishing: amqp.Publishing{Body: make([]byte, 50_000)}}
	for range 200 {
		labtest.Must(t, publisher.Send(filler))
	}
	go func() { // The journal of a running server is never quiet for long.
		for broker.Sleep(ctx, 200*time.Millisecond) && publisher.Send(filler) == nil {
		}
	}()

	for lines := bufio.NewScanner(body); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "data: the journal dropped") {
			return
		}
	}
	t.Error("no notice came")
}
