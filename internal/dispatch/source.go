package dispatch

import (
	"github.com/metrelay/metrelay/internal/broker"
)

// backlogPrefetch is how many backlog bundles are under way at once, and so how many a live report may find ahead of it.
const backlogPrefetch = 2

// A source is a queue that dispatch reads.
type source struct {
	*broker.Consumer
	queue string
}

// openSources opens those that the tier has.
func (s *session) openSources() error {
	for _, from := range []struct {
		queue, setting string
		prefetch       int
	}{
		{s.Names.Intake, "intake", prefetch},
		{s.Names.Backlog, "backlog", backlogPrefetch},
		{s.Names.Remote, "remote", prefetch},
	} {
		if from.queue == "" {
			continue
		}
		consumer, _, err := s.Queues.Open(s.Session, from.setting, broker.Subscription{Queue: from.queue, Prefetch: from.prefetch})
		if err != nil {
			return err
		}
		s.sources = append(s.sources, source{consumer, from.queue})
	}
	return nil
}
