package monitor

import (
	"fmt"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/program/alarm"
)

// stalledFor is how long a consumer may finish nothing while reports wait for it.
const stalledFor = 5 * time.Minute

// finished counts the messages that consumers have acknowledged, or taken with no need to. A message that is only
// delivered again does not count.
func finished(stats *rabbithole.MessageStats) int64 {
	return stats.Ack + stats.DeliverGet - stats.Deliver - stats.Get
}

// noteStalls sets StalledSince, given the queues as they were read before.
func (qs *Queues) noteStalls(earlier Queues) {
	before := map[string]Queue{}
	for _, q := range earlier.Queues {
		before[q.Name] = q
	}
	for i := range qs.Queues {
		q := &qs.Queues[i]
		was := before[q.Name]
		moved := q.finished != was.finished || q.Waiting < was.Waiting
		if (q.Role == api.RoleSubscriber || q.Role == api.RoleProcessor) && was.Waiting > 0 && !moved {
			if q.StalledSince = was.StalledSince; q.StalledSince.IsZero() {
				q.StalledSince = earlier.Time
			}
		}
	}
}

func (qs *Queues) stallAlarms() (found []alarm.Alarm) {
	for _, q := range qs.Queues {
		if q.StalledSince.IsZero() || qs.Time.Sub(q.StalledSince) < stalledFor {
			continue
		}
		remedy := "see to its consumer, which is connected"
		if q.Consumers == 0 {
			remedy = "start its consumer"
		}
		found = append(found, alarm.Alarm{Kind: "stalled", Subject: q.Name, Text: fmt.Sprintf(
			"%d messages wait in %s, and none has been acknowledged since %s: %s",
			q.Waiting, q.Name, q.StalledSince.Format(time.RFC3339), remedy)})
	}
	return found
}
