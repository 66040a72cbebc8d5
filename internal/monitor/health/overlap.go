package health

import (
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// A consumer that changes its prefetch counts twice for a moment, so a second reader must be there at every look.
const (
	readerLooks     = 13
	readerLookEvery = 250 * time.Millisecond
)

// Overlap finds a topic with two active servers. Every node runs again once a split has healed, and only the readers
// of the intake show a server that has missed the change. It asks over AMQP, since after a split the management
// API's count leaves out the readers on the node that was cut off.
func (b Broker) Overlap(conn *broker.Conn) []Finding {
	var found []Finding
	for _, topic := range b.Topics {
		intake := topic.Names(b.Tier).Intake
		readers := lastingReaders(conn, intake)
		if readers < 2 {
			continue
		}
		found = append(found, fault("broker", intake+" readers",
			"%s has %d readers, so two servers are active or another program takes reports: "+
				"restart the servers, or stop that program", intake, readers))
	}
	return found
}

// lastingReaders counts a queue's readers, and looks again for a few seconds while there are several.
func lastingReaders(conn *broker.Conn, queue string) int {
	for look := 1; ; look++ {
		q, err := conn.Inspect(queue)
		if err != nil { // Check reports a queue that is missing.
			return 0
		}
		if q.Consumers < 2 || look == readerLooks {
			return q.Consumers
		}
		time.Sleep(readerLookEvery)
	}
}
