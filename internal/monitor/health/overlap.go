package health

import "github.com/metrelay/metrelay/internal/rabbit/broker"

// Overlap finds a topic with two active servers. Every node runs again once a split has healed, and only the readers
// of the intake show a server that has missed the change. It asks over AMQP, since after a split the management
// API's count leaves out the readers on the node that was cut off.
func (b Broker) Overlap(conn *broker.Conn) []Finding {
	var found []Finding
	for _, topic := range b.Topics {
		q, err := conn.Inspect(topic.Names(b.Tier).Intake)
		if err != nil || q.Consumers < 2 { // Check reports a queue that is missing.
			continue
		}
		found = append(found, fault("broker", q.Name+" readers",
			"%s has %d readers, so two servers are active or another program takes reports: "+
				"restart the servers, or stop that program", q.Name, q.Consumers))
	}
	return found
}
