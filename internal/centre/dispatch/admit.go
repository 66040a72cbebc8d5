package dispatch

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/topology"
)

const (
	// batchSize ends a batch, so that several are under way within workingSize.
	batchSize = bundle.MaxSize / 4
	// inOrder is how many of the reports that the ingest finds waiting go before new ones. The rest become backlog.
	inOrder = 500
)

// A batch is some deliveries, sorted by what becomes of their contents.
type batch struct {
	// time and table are of one moment, so a subscriber's first batch can be told by its time in the journal.
	time  time.Time
	table *table

	deliveries []*amqp.Delivery
	size       int

	reports    []*envelope.Report
	about      []about // for each of the reports
	repeats    []*envelope.Report
	heartbeats []*envelope.Heartbeat
	rejects    quarantine.Rejects

	copies []*copies
	// placed is closed once every copy has its next holder.
	placed chan struct{}
}

type about struct {
	identity identity
	bundled  bool
	// copied says that an earlier session made the copies, and failed before the journal had the report.
	copied bool
}

// admit fills a batch from the first deliveries, and returns the others.
func (p *pipeline) admit(b *batch, accounts *topology.Accounts, deliveries []*amqp.Delivery) []*amqp.Delivery {
	d := p.dispatcher
	gate := intake.Gate{
		Accounts: accounts, Catalog: d.Catalog,
		Quarantine: quarantine.Quarantine{Queue: d.Names.Quarantine, From: p.queue},
	}
	stamp := envelope.FormatStamp(b.time)
	var old []*envelope.Report
	for len(deliveries) > 0 && b.size < batchSize {
		delivery := deliveries[0]
		deliveries, b.deliveries = deliveries[1:], append(b.deliveries, delivery)
		waited := p.waited(delivery)
		admitted := gate.Admit(delivery, &b.rejects)
		if admitted.Heartbeat != nil {
			b.heartbeats = append(b.heartbeats, admitted.Heartbeat)
		}
		if len(admitted.Reports) == 0 {
			b.size += len(delivery.Body)
		}
		for _, r := range admitted.Reports {
			b.size += bundle.Size(r)
			if waited && admitted.Bundled && p.givesWay(r) {
				r.Lane, old = envelope.LaneBacklog, append(old, r)
				continue
			}
			p.add(b, r, admitted, stamp)
		}
		delivery.Body = nil // It is kept only to be acked.
	}
	for _, r := range overflow.Offer(p.own.Client, d.Names.Backlog, old) { // The intake never waits for room there.
		p.add(b, r, intake.Admitted{Bundled: true}, stamp)
	}
	return deliveries
}

// waited reports whether a delivery was in the national intake when the session began. It must see each one in turn.
func (p *pipeline) waited(delivery *amqp.Delivery) bool {
	p.waiting--
	names := p.dispatcher.Names
	// A queue that is choosing a leader counts no messages, but marks those that it delivers again.
	return names.Backlog != "" && p.queue == names.Intake && (p.waiting >= 0 || delivery.Redelivered)
}

// givesWay reports whether a report that waited for the ingest goes to the backlog, so that new ones pass it.
func (p *pipeline) givesWay(r *envelope.Report) bool {
	p.old++
	return p.old > inOrder && !r.IsUrgent() && p.dispatcher.Budget.HasRoom()
}

func (p *pipeline) add(b *batch, r *envelope.Report, admitted intake.Admitted, now string) {
	d, id := p.dispatcher, r.Identity()
	switch {
	case d.Tier == topology.National:
		r.IngestTime = now
	case p.queue != d.Names.Remote: // Another province's report keeps that one's time.
		r.RelayTime = now
	}
	if admitted.Echo && (d.repeats.knows(id) || d.Seen(r, id)) {
		return
	}
	found, whole, wholeID := d.repeats.claim(id, p.id, b.table.version), r, id
	if r.IsPiece() {
		r.Lane = envelope.LaneBacklog
		whole = r.Whole()
		wholeID = whole.Identity()
	}
	if found == repeat || d.Seen(whole, wholeID) {
		if !r.IsPiece() || r.PieceNumber() == 0 { // A file counts as one repeat.
			b.repeats = append(b.repeats, whole)
		}
		return
	}
	b.reports = append(b.reports, r)
	b.about = append(b.about, about{identity: id, bundled: admitted.Bundled, copied: found == copied})
}
