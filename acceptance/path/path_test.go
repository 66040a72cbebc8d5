// Package path tests the way of a report through both tiers, with the real programs on real brokers.
package path

import (
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func network(seed uint64) sim.Network {
	return sim.Network{
		Seed:     seed,
		Stations: 2400,
		Start:    time.Now().Truncate(time.Hour).Add(-24 * time.Hour),
		Step:     time.Hour,
	}
}

// national checks what reaches the two national consumers.
func national(t *testing.T, l *lab.Lab) *sim.Checker {
	c := sim.NewChecker(lab.CIMISSQueue, lab.MICAPSQueue)
	c.Watch(t.Context(), l.National.AMQP)
	return c
}

// allArrive returns how many deliveries were repeats.
func allArrive(t *testing.T, c *sim.Checker) int {
	t.Helper()
	if err := c.Await(t.Context(), labtest.Patience); err != nil {
		t.Fatal(err, c.Missing(time.Now(), 3))
	}
	return c.Tally().Repeated
}

func publish(t *testing.T, to lab.Access, exchange, key string, msg amqp.Publishing) {
	t.Helper()
	ch := labtest.Channel(t, to.AMQP)
	labtest.Must(t, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, msg)
	if err != nil || !confirm.Wait() {
		t.Fatalf("publish to %s: %v", exchange, err)
	}
}

func send(t *testing.T, to lab.Access, reports ...*envelope.Report) {
	t.Helper()
	load := sim.Load{
		Count:  len(reports),
		Source: func(i int) *envelope.Report { return reports[i] },
	}
	labtest.Must(t, load.Send(t.Context(), to.AMQP))
}

func consume(t *testing.T, from lab.Access, queue string) <-chan amqp.Delivery {
	t.Helper()
	deliveries, err := labtest.Channel(t, from.AMQP).Consume(queue, "", true, false, false, false, nil)
	labtest.Must(t, err)
	return deliveries
}

func next(t *testing.T, deliveries <-chan amqp.Delivery) *envelope.Report {
	t.Helper()
	d := labtest.Receive(t, "a report", deliveries)
	r, err := envelope.FromDelivery(&d)
	labtest.Must(t, err)
	return r
}

func waiting(t *testing.T, ch *amqp.Channel, queue string) int {
	t.Helper()
	q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	labtest.Must(t, err)
	return q.Messages
}

func metctl(t *testing.T, on lab.Access, args ...string) string {
	t.Helper()
	return labtest.Run(t, "metctl", slices.Concat(args, on.Flags())...)
}

func says(t *testing.T, p *lab.Process, text string) {
	t.Helper()
	labtest.Eventually(t, p.Name+" to say "+text, func() bool { return strings.Contains(p.Output(), text) })
}

// restart stops a server cleanly and starts it with more arguments.
func restart(t *testing.T, s *lab.Server, more ...string) {
	t.Helper()
	labtest.Must(t, s.Stop())
	s.Args = append(s.Args, more...)
	labtest.Must(t, s.Start())
}
