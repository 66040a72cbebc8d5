package replay

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestAGapIsToldAtOnceAndAfterAFailedReading(t *testing.T) {
	t.Parallel()
	vhost := labtest.Vhost(t)
	_, err := labtest.Channel(t, vhost.AMQP).QueueDeclare("short", true, false, false, false, amqp.Table{
		"x-queue-type": "stream", "x-max-length-bytes": 300_000, "x-stream-max-segment-size-bytes": 100_000,
	})
	labtest.Must(t, err)
	j := journal.Journal{Stream: "short"}
	labtest.Must(t, j.Endpoint.URLs.UnmarshalText([]byte(vhost.AMQP)))
	first := journal.NewEntry(journal.Marker)
	labtest.Must(t, j.Write(t.Context(), first))
	var oldest *journal.Entry
	labtest.Eventually(t, "the first entry to be dropped", func() bool {
		filler := journal.NewEntry(journal.Marker)
		filler.Bundle = make([]byte, 110_000)
		labtest.Must(t, j.Write(t.Context(), filler))
		oldest, err = j.First(t.Context(), journal.Oldest())
		return err == nil && oldest.ID != first.ID
	})
	told := func(owedFrom time.Time, entries ...*journal.Entry) (raised bool) {
		watch := gapWatch{journal: j, owedFrom: owedFrom, raise: func(string) error { raised = true; return nil }}
		for _, e := range entries {
			labtest.Must(t, watch.see(t.Context(), e))
		}
		return raised
	}
	if !told(time.Time{}, first, oldest) {
		t.Error("a gap within a reading was not told")
	}
	if !told(first.Time, oldest) {
		t.Error("a gap before a reading was not told")
	}
	if told(time.Now(), oldest) {
		t.Error("entries that were not owed were told as a gap")
	}
}
