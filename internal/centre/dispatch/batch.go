package dispatch

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// batchSize keeps a batch well within one bundle, and a few of them within workingSize.
const batchSize = bundle.MaxSize / 4

// A batch is what one entry of the journal will hold.
type batch struct {
	number     int
	size       int
	from       *source
	deliveries []*amqp.Delivery // those whose last report is in this batch

	reports    []*envelope.Report
	bundled    journal.Subset // the reports that came in bundles
	repeats    []*envelope.Report
	heartbeats []*envelope.Heartbeat
	rejects    quarantine.Rejects
	aside      []*envelope.Report // for the backlog's queue
	asideSize  int

	entry    *journal.Entry
	copies   []copies
	confirms []*broker.Confirm // of what must succeed: quarantine and the backlog's queue, then the journal
}

func (b *batch) weight() int64 { return int64(min(b.size-b.asideSize, workingSize)) }

func (b *batch) owe(subscription string, places ...int) {
	if b.entry.Owed == nil {
		b.entry.Owed = map[string]journal.Subset{}
	}
	for _, place := range places {
		b.entry.Owed[subscription] = b.entry.Owed[subscription].With(place)
	}
}

func (b *batch) entries() (entries []*journal.Entry) {
	if b.entry != nil {
		entries = append(entries, b.entry)
	}
	if len(b.repeats) > 0 {
		entries = append(entries, journal.NewEntry(journal.Repeated, b.repeats...))
	}
	if len(b.heartbeats) > 0 {
		heard := journal.NewEntry(journal.Heard)
		heard.Heartbeats = b.heartbeats
		entries = append(entries, heard)
	}
	return append(entries, b.rejects.Entries()...)
}

// pass hands a batch to the next step, unless the session is over.
func (s *session) pass(next chan<- *batch, b *batch) error {
	select {
	case next <- b:
		return nil
	case <-s.Open.Done():
		return s.Open.Err()
	}
}
