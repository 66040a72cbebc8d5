package uplink

import (
	"context"
	"fmt"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

const (
	// A line that is longer or older than this is parked, so that the next report does not wait behind it.
	longestLine = 3000
	patience    = 2 * time.Second
)

// moveOverflow turns into backlog what the link has not taken in time, because it is down or behind.
func (s *session) moveOverflow() {
	if s.conn.Blocked() { // Nothing can be parked now, and only the link can relieve the broker.
		return
	}
	late := s.live.overflow(longestLine, patience)
	for _, t := range late {
		t.report.Lane = envelope.LaneBacklog
	}
	s.backlog.add(append(late, s.urgent.overflow(longestLine, patience)...))
}

// park moves the backlog's line to the parking queues until ctx ends.
func (s *session) park(ctx context.Context) error {
	tick := time.NewTicker(patience / 4)
	defer tick.Stop()
	for ctx.Err() == nil {
		if load := s.backlog.next(); len(load) > 0 {
			if err := s.parkLoad(load); err != nil {
				return err
			}
			continue
		}
		select {
		case <-s.backlog.filled:
		case <-tick.C:
			s.moveOverflow()
		case <-ctx.Done():
		}
	}
	return nil
}

// parkLoad acks the reports once their parking queues hold them.
func (s *session) parkLoad(load []taken) error {
	reports, deliveries := split(load)
	ranked := map[*parking][]*envelope.Report{}
	for _, r := range reports {
		to := s.parked[0]
		if r.Lane != envelope.LaneUrgent {
			to = s.parked[s.Catalog.Lookup(r.Code).Rank]
		}
		ranked[to] = append(ranked[to], r)
	}
	var msgs []broker.Message
	for to, reports := range ranked {
		msgs = append(
			msgs,
			broker.Message{
				Key:        to.queue,
				Publishing: bundle.Publishing(bundle.Pack(s.Centre, reports, bundle.ForStorage)),
			},
		)
	}
	if err := broker.WaitAll(s.publisher.Publish(msgs...)); err != nil {
		return fmt.Errorf("park reports; \"metctl topology apply\" creates the parking queues: %w", err)
	}
	for to := range ranked {
		to.mayHold.Store(true)
		s.laneOf(to).raise()
	}
	return s.consumer.Ack(deliveries...)
}

// laneOf returns what wakes the lane that drains a parking queue.
func (s *session) laneOf(p *parking) signal {
	if p == s.parked[0] {
		return s.urgent.filled
	}
	return s.unparkable
}
