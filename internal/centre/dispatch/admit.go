package dispatch

import (
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/topology"
)

// An admission sorts deliveries into batches, and hands each full one on.
type admission struct {
	*session
	turn   sync.Mutex // the sources take turns, so a batch comes from one of them
	gate   intake.Gate
	now    string
	old    int // how many reports have come that waited
	batch  *batch
	handOn func(*batch) error
}

// admitAndRoute takes deliveries until the session stops.
func (s *session) admitAndRoute(published chan<- *batch) error {
	defer close(published)
	a := admission{session: s, batch: &batch{number: 1}, gate: intake.Gate{Catalog: s.Catalog}}
	a.handOn = func(b *batch) error {
		if err := s.working.Acquire(s.Open, b.weight()); err != nil {
			return err
		}
		if err := s.route(b); err != nil {
			return err
		}
		return s.pass(published, b)
	}
	var takers []func() error
	for _, from := range s.sources {
		takers = append(takers, func() error { return a.take(from) })
	}
	return s.Together(takers...)
}

func (a *admission) take(from *source) error {
	for {
		deliveries, err := from.Next(a.Taking, prefetch)
		if a.Taking.Err() != nil {
			return nil
		}
		if err == nil {
			err = a.admitAll(from, deliveries)
		}
		if err != nil {
			return err
		}
	}
}

func (a *admission) admitAll(from *source, deliveries []*amqp.Delivery) (err error) {
	a.turn.Lock()
	defer a.turn.Unlock()
	if a.gate.Accounts, err = a.accounts(); err != nil {
		return err
	}
	a.batch.from = from
	for _, d := range deliveries {
		if a.Taking.Err() != nil {
			break
		}
		if err := a.admit(d); err != nil {
			return err
		}
		a.batch.deliveries = append(a.batch.deliveries, d)
	}
	return a.flush()
}

func (a *admission) flush() error {
	full := a.batch
	a.batch, a.now = &batch{number: full.number + 1, from: full.from}, ""
	return a.handOn(full)
}

func (a *admission) admit(d *amqp.Delivery) error {
	quarantine.Restore(d)
	q := quarantine.Quarantine{Queue: a.Names.Quarantine, From: a.batch.from.queue}
	if d.Exchange == "" && d.RoutingKey == q.From { // The downlink and setAside put bundles straight into their queues.
		switch q.From {
		case a.Names.Remote:
			d.RoutingKey = bundle.Key(envelope.National)
		case a.Names.Backlog:
			d.RoutingKey = bundle.Key(anyCentre)
		}
	}
	waited := a.waited(d)
	switch {
	case envelope.IsHeartbeatKey(d.RoutingKey):
		heartbeat, err := envelope.HeartbeatFromDelivery(d)
		if err != nil {
			return a.reject(q.Reject(d, err))
		}
		err = a.makeRoom(len(d.Body))
		a.batch.heartbeats = append(a.batch.heartbeats, heartbeat)
		return err
	case bundle.IsKey(d.RoutingKey):
		b, err := a.gate.Bundle(d)
		if err != nil {
			return a.reject(q.Reject(d, err))
		}
		for _, r := range b.Reports {
			switch reason := a.gate.Bundled(b, r); {
			case reason != nil:
				err = a.reject(q.RejectReport(r, reason))
			case waited:
				err = a.addOld(r)
			default:
				err = a.add(r, bundled)
			}
			if err != nil {
				return err
			}
		}
		return nil
	default:
		r, err := a.gate.Report(d)
		if err != nil {
			return a.reject(q.Reject(d, err))
		}
		if _, ours := d.Headers[broker.CopyHeader]; ours {
			return a.add(r, echoed)
		}
		if d.Exchange == "" { // It was quarantined out of a bundle, and is being retried.
			return a.add(r, bundled)
		}
		return a.add(r, single)
	}
}

// arrival is how a report came.
type arrival int

const (
	single arrival = iota
	bundled
	// echoed is a copy of our own, from a subscription that feeds the topic's exchange. It counts as no repeat.
	echoed
)

func (a *admission) add(r *envelope.Report, came arrival) error {
	repeat := !a.recent.add(r.Identity()) || a.Ledger.Seen(r)
	if repeat && came == echoed {
		return nil
	}
	a.stamp(r)
	if err := a.makeRoom(bundle.Size(r)); err != nil {
		return err
	}
	b := a.batch
	if repeat {
		b.repeats = append(b.repeats, r)
		return nil
	}
	if came == bundled {
		b.bundled = b.bundled.With(len(b.reports))
	}
	b.reports = append(b.reports, r)
	return nil
}

func (a *admission) stamp(r *envelope.Report) {
	if a.now == "" {
		a.now = envelope.FormatStamp(time.Now())
	}
	if a.Tier == topology.National {
		r.IngestTime = a.now
	} else if a.batch.from.queue != a.Names.Remote { // Another province's report keeps that one's time.
		r.RelayTime = a.now
	}
}

func (a *admission) reject(msg broker.Message, rejection journal.Rejection) error {
	if err := a.makeRoom(len(msg.Body)); err != nil {
		return err
	}
	a.batch.rejects.Add(msg, rejection)
	return nil
}

func (a *admission) makeRoom(size int) (err error) {
	if a.batch.size > 0 && a.batch.size+size > batchSize {
		err = a.flush()
	}
	a.batch.size += size
	return err
}
