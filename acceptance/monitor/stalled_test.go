package monitor_test

import (
	"slices"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/monitor"
)

func TestAConsumerThatNeverAcknowledgesShowsAsStalled(t *testing.T) {
	t.Parallel()
	l := newLab(t, "", "")
	s := start(t, l.Province)
	ch := labtest.Channel(t, l.Province.AMQP)
	deliveries, err := ch.Consume(lab.ProcessorQueue, "", false, false, false, false, nil)
	labtest.Must(t, err)
	stalledSince := func() time.Time {
		queues := get[monitor.Queues](t, s, "queues").Queues
		i := slices.IndexFunc(queues, func(q monitor.Queue) bool { return q.Name == lab.ProcessorQueue })
		return queues[i].StalledSince
	}
	publish(t, l.Province, report("58001", time.Now(), time.Now()))
	first := labtest.Receive(t, "the report", deliveries)
	labtest.Eventually(t, "the stall", func() bool { return !stalledSince().IsZero() })

	// The queue gets no shorter, so only the acknowledgement can end the stall.
	publish(t, l.Province, report("58002", time.Now(), time.Now()))
	labtest.Must(t, first.Ack(false))
	acknowledged := time.Now()
	labtest.Eventually(t, "a new stall", func() bool { return stalledSince().After(acknowledged) })
}
