package broker_test

import (
	"encoding/binary"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// numbered makes count messages of a size for the queue q, which carry their numbers from first on.
func numbered(first, count, size int) []broker.Message {
	msgs := make([]broker.Message, count)
	for i := range msgs {
		body := make([]byte, size)
		binary.BigEndian.PutUint32(body, uint32(first+i))
		msgs[i] = broker.Message{Key: "q", Publishing: amqp.Publishing{Body: body, DeliveryMode: amqp.Persistent}}
	}
	return msgs
}

// takeInOrder acknowledges the messages with the numbers from first up to end.
func takeInOrder(t *testing.T, c *broker.Consumer, first, end int) {
	t.Helper()
	for next := first; next < end; {
		batch, err := c.Next(t.Context(), end-next)
		labtest.Must(t, err)
		for _, d := range batch {
			if got := int(binary.BigEndian.Uint32(d.Body)); got != next {
				t.Fatalf("message %d came in place of %d", got, next)
			}
			next++
		}
		labtest.Must(t, c.Ack(batch...))
	}
}

func ready(t *testing.T, conn *broker.Conn) int {
	t.Helper()
	queue, err := conn.Inspect("q")
	labtest.Must(t, err)
	return queue.Messages
}

func TestLargeMessagesStayInTheirQueueAndOneCanBePassed(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) {
		declare(t, vhost, "q", amqp.Table{"x-queue-type": "quorum"})
		e := endpoint(t, vhost.AMQP)
		conn, p := publisher(t, e, 100)
		labtest.Must(t, broker.WaitAll(p.Publish(numbered(0, 20, 1<<20)...)))
		c, err := e.Consume(t.Context(), broker.Subscription{Queue: "q", Prefetch: 1000, MaxBytes: 1 << 19})
		labtest.Must(t, err)
		_, err = c.Next(t.Context(), 1) // It is never acknowledged.
		labtest.Must(t, err)
		takeInOrder(t, c, 1, 5)
		if left := ready(t, conn); left < 14 {
			t.Errorf("the broker has sent all but %d of 20", left)
		}
	})
}

func TestThePrefetchGrowsAndShrinks(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) {
		declare(t, vhost, "q", amqp.Table{"x-queue-type": "quorum"})
		e := endpoint(t, vhost.AMQP)
		conn, p := publisher(t, e, 100)
		labtest.Must(t, broker.WaitAll(p.Publish(numbered(0, 500, 100)...)))
		c, err := e.Consume(t.Context(), broker.Subscription{Queue: "q", Prefetch: 500, MaxBytes: 1 << 20})
		labtest.Must(t, err)
		labtest.Eventually(t, "all small messages to be sent", func() bool { return ready(t, conn) == 0 })
		takeInOrder(t, c, 0, 500)

		sent := 500
		labtest.Eventually(t, "large messages to stay in the queue", func() bool {
			if sent == 700 {
				t.Fatal("the broker has sent 200 large messages to a consumer that takes none")
			}
			labtest.Must(t, p.Send(numbered(sent, 1, 600<<10)[0]))
			sent++
			return ready(t, conn) > 3
		})
	})
}

func TestChangesOfPrefetchKeepTheOrder(t *testing.T) {
	t.Parallel()
	for kind, args := range map[string]amqp.Table{
		"quorum": nil, "classic": nil, "stream": {broker.StreamOffset: "first"},
	} {
		t.Run(kind, func(t *testing.T) {
			labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) {
				declare(t, vhost, "q", amqp.Table{"x-queue-type": kind})
				e := endpoint(t, vhost.AMQP)
				_, p := publisher(t, e, 1000)
				const rounds, small, large = 4, 600, 6
				for first := 0; first < rounds*(small+large); first += small + large {
					labtest.Must(t, broker.WaitAll(p.Publish(numbered(first, small, 100)...)))
					labtest.Must(t, broker.WaitAll(p.Publish(numbered(first+small, large, 300<<10)...)))
				}
				s := broker.Subscription{Queue: "q", Prefetch: 100, MaxBytes: 256 << 10, Args: args}
				c, err := e.Consume(t.Context(), s)
				labtest.Must(t, err)
				takeInOrder(t, c, 0, rounds*(small+large))
			})
		})
	}
}
