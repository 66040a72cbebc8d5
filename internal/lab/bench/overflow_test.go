package bench

import (
	"crypto/rand"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestSizeOfQueuesCountsOnlyThoseWithThePrefix(t *testing.T) {
	t.Parallel()
	broker := labtest.Cluster(t, lab.ClusterOptions{})
	ch := labtest.Channel(t, broker.AMQP)
	labtest.Must(t, ch.Confirm(false))
	body := make([]byte, 100_000)
	rand.Read(body)
	for _, queue := range []string{"counted.1", "counted.2", "other"} {
		_, err := ch.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
		labtest.Must(t, err)
		confirm, err := ch.PublishWithDeferredConfirm("", queue, true, false, amqp.Publishing{Body: body})
		if err != nil || !confirm.Wait() {
			t.Fatalf("publish to %s: %v", queue, err)
		}
	}
	size, err := sizeOfQueues(broker.Nodes[0], broker.Vhost(), "counted")
	labtest.Must(t, err)
	if size.messages != 2 || size.bodies != 200_000 || size.disk < 200_000 {
		t.Errorf("got %+v, want 2 messages with 200,000 bytes, and as much on disk", size)
	}
}
