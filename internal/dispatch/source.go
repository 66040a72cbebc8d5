package dispatch

import (
	"time"

	"github.com/metrelay/metrelay/internal/broker"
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
	*broker.Consumer
	queue string
	// outlets are its own, so that live copies never wait behind the backlog's on a connection.
	outlets *outlets
}

// openSources opens those that the tier has.
func (s *session) openSources() error {
	gather := provincialGather
	if s.Tier == topology.National {
		gather = nationalGather
	}
	for _, from := range []broker.Subscription{
		{Queue: s.Names.Intake, Prefetch: prefetch, Gather: gather},
		{Queue: s.Names.Backlog, Prefetch: backlogPrefetch},
		{Queue: s.Names.Remote, Prefetch: prefetch},
	} {
		if from.Queue == "" {
			continue
		}
		consumer, _, err := s.Queues.Open(s.Session, from)
		if err != nil {
			return err
		}
		outlets, err := s.openOutlets(s.Session)
		if err != nil {
			return err
		}
		s.sources = append(s.sources, source{consumer, from.Queue, outlets})
	}
	return nil
}
