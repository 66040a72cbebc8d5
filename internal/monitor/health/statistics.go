package health

import (
	"errors"
	"net/http"
	"slices"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

// statisticsOff reports whether the broker gathers none. A node that has just started has none either,
// but only a broker that gathers none refuses to list its consumers.
func (s survey) statisticsOff() bool {
	if slices.ContainsFunc(s.nodes, func(n rabbithole.NodeInfo) bool { return n.MemLimit > 0 }) {
		return false
	}
	_, err := s.API.ListConsumersIn(s.Vhost)
	refusal, _ := errors.AsType[rabbithole.ErrorResponse](err)
	return refusal.StatusCode == http.StatusBadRequest
}

// statisticsFindings says what is unknown without statistics, and finds the broker's alarms by its health check.
func (s survey) statisticsFindings() []Finding {
	if !s.noStatistics {
		return nil
	}
	found := []Finding{warning("broker", "statistics",
		"the broker's statistics are off, so its free disk, its queues' bytes and their readers are unknown: "+
			"set management_agent.disable_metrics_collector = false in rabbitmq.conf")}
	check, err := s.API.HealthCheckAlarms()
	if err != nil {
		return append(found, fault("broker", "alarms", "it is unknown whether the broker has an alarm: %v", err))
	}
	if !check.Ok() && len(check.Alarms) == 0 {
		return append(found, fault("broker", "alarms", "the broker fails its check for alarms: %s", check.Reason))
	}
	for _, a := range check.Alarms {
		found = append(found,
			fault("broker", a.Node+" "+a.Resource, "the node %s has a %s alarm, so reports wait at their senders: "+
				"start the consumers of its long queues, or give it more %[2]s", a.Node, a.Resource))
	}
	return found
}
