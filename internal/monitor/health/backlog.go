package health

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/dustin/go-humanize"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

// A queue with no limit is a fault once it holds more than either of these.
const (
	longQueueMessages = 100_000
	longQueueBytes    = 1 << 30
)

// listQueues gives the queues' figures. With the statistics off, those are only counts of messages.
func (s survey) listQueues() ([]rabbithole.QueueInfo, error) {
	if len(s.live.Queues) == 0 {
		return nil, nil
	}
	queues, err := s.API.ListQueuesWithParametersIn(s.Vhost, url.Values{"enable_queue_totals": {"true"}})
	if err != nil {
		return nil, fmt.Errorf("list the queues: %w", err)
	}
	return queues, nil
}

// unbounded names the queues that metrelay feeds but sets no limit on: processors', and those given by --queue.
func (s survey) unbounded() []string {
	var names []string
	for _, topic := range s.Topics {
		n := topic.Names(s.Tier)
		names = append(names, n.Processor)
		subscriptions, _ := s.live.Subscriptions(n) // The survey has already read them without error.
		for _, sub := range subscriptions {
			if sub.Queue != n.Subscriber(sub.Name) && !sub.Province {
				names = append(names, sub.Queue)
			}
		}
	}
	return names
}

func (s survey) backlogFindings(queues []rabbithole.QueueInfo) []Finding {
	var found []Finding
	unbounded := s.unbounded()
	for _, q := range queues {
		long := q.Messages > longQueueMessages || q.MessagesBytes > longQueueBytes
		if !long || q.Type == "stream" || !slices.Contains(unbounded, q.Name) {
			continue
		}
		size := "unknown size"
		if q.MessagesBytes > 0 {
			size = humanize.IBytes(uint64(q.MessagesBytes))
		}
		found = append(found,
			fault("backlog", q.Name,
				"%s holds %d messages (%s), and can fill the broker's disk, which stops every sender: "+
					"start its consumer", q.Name, q.Messages, size))
	}
	return found
}
