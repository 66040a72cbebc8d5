package broker_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const leaseQueue = "lease"

// A candidate is one call of Lead.
type candidate struct {
	active chan bool
	ended  chan error
	stop   context.CancelFunc
}

// join returns once the candidate is in line.
func join(t *testing.T, url string) candidate {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	c := candidate{active: make(chan bool, 1), ended: make(chan error, 1), stop: stop}
	inLine, e := make(chan bool, 1), endpoint(t, url)
	work := func(ctx context.Context) error {
		c.active <- true
		<-ctx.Done()
		return nil
	}
	candidate := broker.Candidate{Waiting: func() { inLine <- true }, Checked: func(error) {}, Work: work}
	go func() { c.ended <- e.Lead(ctx, leaseQueue, candidate) }()
	labtest.Receive(t, "a place in line", inLine)
	return c
}

func leaseArguments() amqp.Table {
	return amqp.Table{"x-queue-type": "quorum", "x-single-active-consumer": true}
}

// traceLease returns the broker's own notice of each delivery from the lease queue.
func traceLease(t *testing.T, broker *lab.Cluster) <-chan amqp.Delivery {
	t.Helper()
	_, err := broker.Nodes[0].Ctl("trace_on")
	labtest.Must(t, err)
	ch := labtest.Channel(t, broker.AMQP)
	q, err := ch.QueueDeclare("", false, true, true, false, nil)
	labtest.Must(t, err)
	labtest.Must(t, ch.QueueBind(q.Name, "deliver."+leaseQueue, "amq.rabbitmq.trace", false, nil))
	traces, err := ch.Consume(q.Name, "", true, false, false, false, nil)
	labtest.Must(t, err)
	return traces
}

func TestALeaseOutlastsADeliveryLimitAndAnAlarm(t *testing.T) {
	t.Parallel()
	for _, version := range lab.Installed() {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			broker := labtest.Cluster(t, lab.ClusterOptions{Version: version})
			limited := leaseArguments()
			limited["x-delivery-limit"] = 15
			declare(t, broker.Access, leaseQueue, limited)
			deliveries := traceLease(t, broker)
			first := join(t, broker.AMQP)
			labtest.Receive(t, "the first to lead", first.active)
			second := join(t, broker.AMQP)
			renewals := func(count int) {
				for range count {
					labtest.Receive(t, "a renewal", deliveries)
				}
				if len(first.ended)+len(second.active) > 0 {
					t.Fatal("the lease has moved")
				}
			}
			renewals(23) // With the four new tokens, more than the limit.

			_, err := broker.Nodes[0].Ctl("set_vm_memory_high_watermark", "0")
			labtest.Must(t, err)
			renewals(6) // The first may be from before the alarm.
			first.stop()
			labtest.Must(t, labtest.Receive(t, "the first to end", first.ended))
			labtest.Receive(t, "the second to lead during the alarm", second.active)
		})
	}
}

func TestALeaseExpiresWhenAnotherConsumerHasBecomeActive(t *testing.T) {
	t.Parallel()
	if !slices.Contains(lab.Installed(), lab.Current) {
		labtest.SkipOutsideCI(t, "RabbitMQ 4 is not installed")
	}
	// A consumer of higher priority displaces the active one, with no notice. RabbitMQ 3 has no such rule.
	vhost := labtest.VhostOn(t, lab.Current)
	declare(t, vhost, leaseQueue, leaseArguments())
	leader := join(t, vhost.AMQP)
	labtest.Receive(t, "the lease", leader.active)
	priority := amqp.Table{"x-priority": 1}
	_, err := labtest.Channel(t, vhost.AMQP).Consume(leaseQueue, "", false, false, false, false, priority)
	labtest.Must(t, err)
	err = labtest.Receive(t, "the lease to end", leader.ended)
	if err == nil || !strings.Contains(err.Error(), "the lease has expired") {
		t.Errorf("got %v", err)
	}
}
