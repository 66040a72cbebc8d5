package dispatch

import (
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/topology"
)

const (
	// backlogPrefetch is how many backlog bundles are under way at once. They leave room in workingSize for live reports.
	backlogPrefetch = 3
	// A steady flow makes one batch, and one journal entry, in each of these periods. A province can
	// afford the longer, as neither the uplink nor MDOS waits for its dispatch.
	nationalGather   = 10 * time.Millisecond
	provincialGather = 50 * time.Millisecond
)

// A source is a queue that dispatch reads.
type source struct {
	intake.Source
	queue string
	// waiting counts down the messages that the queue held when it was opened.
	waiting int
	// outlets are its own, so that live copies never wait behind the backlog's on a connection.
	outlets *outlets
}

// openSources opens those that the tier has.
func (s *session) openSources() error {
	gather := provincialGather
	if s.Tier == topology.National {
		gather = nationalGather
	}
	wanted := slices.DeleteFunc([]broker.Subscription{
		{Queue: s.Names.Intake, Prefetch: prefetch, Gather: gather},
		{Queue: s.Names.Backlog, Prefetch: backlogPrefetch},
		{Queue: s.Names.Remote, Prefetch: prefetch},
	}, func(from broker.Subscription) bool { return from.Queue == "" })
	var steps []func() error
	for _, queue := range wanted {
		from := &source{queue: queue.Queue}
		s.sources, steps = append(s.sources, from), append(steps, func() error { return from.open(s, queue) })
	}
	return s.Together(steps...)
}

func (from *source) open(s *session, queue broker.Subscription) (err error) {
	if from.Source, from.waiting, err = s.Queues.Open(s.Session, queue); err != nil {
		return err
	}
	window := liveWindow
	if from.queue == s.Names.Backlog {
		window = wideWindow
	}
	from.outlets, err = s.openOutlets(s.Session, window)
	return err
}
