package uplink

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// take sorts deliveries into the lines until ctx ends. waiting is how many were in the queue at the start.
func (s *session) take(ctx context.Context, waiting int) error {
	if waiting <= longestLine { // So few are a restart's, not an outage's.
		waiting = 0
	}
	for {
		deliveries, err := s.consumer.Next(ctx, prefetch)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		gate := intake.Gate{Catalog: s.Catalog}
		if gate.Accounts, err = s.accounts(); err != nil {
			return err
		}
		now := time.Now()
		stamp := envelope.FormatStamp(now)
		sorted := map[*line][]taken{}
		var rejects quarantine.Rejects
		var rejected []*amqp.Delivery
		for _, d := range deliveries {
			waiting--
			quarantine.Restore(d)
			r, err := gate.Report(d)
			if err != nil {
				rejects.Add(s.quarantine.Reject(d, err))
				rejected = append(rejected, d)
				continue
			}
			r.RelayTime, d.Headers = stamp, nil // The delivery is kept only to be acked.
			to := s.lineFor(r, waiting >= 0)
			sorted[to] = append(sorted[to], taken{report: r, delivery: d, at: now})
		}
		for to, more := range sorted {
			to.add(more)
		}
		s.moveOverflow()
		s.rejectAside(rejects, func() error { return s.consumer.Ack(rejected...) })
	}
}

func (s *session) lineFor(r *envelope.Report, waitedOutAnOutage bool) *line {
	lane := r.Lane
	if lane == "" { // An older client names none.
		lane = s.Catalog.Lookup(r.Code).Lane
	}
	switch {
	case lane == envelope.LaneUrgent:
		r.Lane = envelope.LaneUrgent
		return s.urgent
	case lane == envelope.LaneBacklog || waitedOutAnOutage || len(r.Body) > envelope.LargeBody:
		r.Lane = envelope.LaneBacklog
		return s.backlog
	default:
		r.Lane = envelope.LaneLive
		return s.live
	}
}

// rejectAside holds nothing up while the province's broker has an alarm, and takes no publish.
func (s *session) rejectAside(r quarantine.Rejects, release func() error) {
	if len(r.Messages) == 0 {
		return
	}
	s.Go(func() error {
		if err := s.reject(r); err != nil {
			return err
		}
		return release()
	})
}

// reject returns once the quarantine queue holds the messages.
func (s *session) reject(r quarantine.Rejects) error {
	if len(r.Messages) == 0 {
		return nil
	}
	if err := broker.WaitAll(s.publisher.Publish(r.Messages...)); err != nil {
		return fmt.Errorf("put a message into quarantine: %w", err)
	}
	r.Log(s.Log)
	s.note(r.Entries()...)
	return nil
}
