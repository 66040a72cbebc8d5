package topology

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dlclark/regexp2/v2"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

// exchangeKind stands beside the types of queue where a policy's target is meant.
const exchangeKind = "exchange"

// Governing returns the policy that RabbitMQ picks for a queue, or the zero Policy. The broker's
// own answer is part of its statistics, which lag, and covers no queue that is yet to be made.
func Governing(policies []rabbithole.Policy, q rabbithole.QueueInfo) rabbithole.Policy {
	return governing(policies, q.Name, q.Type)
}

func governing(policies []rabbithole.Policy, name, kind string) rabbithole.Policy {
	var matching []rabbithole.Policy
	for _, p := range policies {
		if appliesTo(p, kind) && matches(p, name) {
			matching = append(matching, p)
		}
	}
	if len(matching) == 0 {
		return rabbithole.Policy{}
	}
	return slices.MaxFunc(matching, func(a, b rabbithole.Policy) int { return cmp.Compare(a.Priority, b.Priority) })
}

// matches reads the pattern as Perl does, for look-aheads such as ^(?!amq\.) are common.
// One that cannot be read is taken to match, which errs on the side of a warning.
func matches(p rabbithole.Policy, name string) bool {
	pattern, err := regexp2.Compile(p.Pattern)
	if err != nil {
		return true
	}
	found, err := pattern.MatchString(name)
	return found || err != nil
}

// appliesTo follows the broker, which passes over a policy that has any key the type of queue lacks.
func appliesTo(p rabbithole.Policy, kind string) bool {
	const mirroring = "ha-mode ha-params ha-sync-mode ha-promote-on-shutdown ha-promote-on-failure queue-master-locator queue-mode max-priority "
	var targets, lacks string
	switch kind {
	case exchangeKind:
		targets = "all exchanges"
	case Quorum:
		targets, lacks = "all queues quorum_queues", mirroring+"max-age stream-max-segment-size-bytes initial-cluster-size"
	case Stream:
		targets, lacks = "all queues streams", mirroring+"expires message-ttl dead-letter-exchange dead-letter-routing-key "+
			"dead-letter-strategy max-length max-in-memory-length max-in-memory-bytes overflow delivery-limit target-group-size"
	default:
		targets, lacks = "all queues classic_queues", "max-age stream-max-segment-size-bytes initial-cluster-size delivery-limit dead-letter-strategy"
	}
	return slices.Contains(strings.Fields(targets), p.ApplyTo) &&
		!slices.ContainsFunc(strings.Fields(lacks), func(key string) bool { return p.Definition[key] != nil })
}
