package health

import rabbithole "github.com/michaelklishin/rabbit-hole/v3"

// overlapFindings finds a topic with two active servers. Every node runs again once a split has healed, and the
// lease queue counts one consumer as active. Only the readers of the intake show a server that has missed the change.
func (s survey) overlapFindings(queues []rabbithole.QueueInfo) []Finding {
	intakes := map[string]bool{}
	for _, topic := range s.Topics {
		intakes[topic.Names(s.Tier).Intake] = true
	}
	var found []Finding
	for _, q := range queues {
		if intakes[q.Name] && q.Consumers > 1 {
			found = append(found, fault(
				"broker",
				q.Name+" readers",
				"%s has %d readers, so two servers are active or another program takes reports: "+
					"restart the servers, or stop that program",
				q.Name,
				q.Consumers,
			))
		}
	}
	return found
}
