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

// Governors tell which of some policies RabbitMQ picks for a queue. The broker's own answer
// is part of its statistics, which lag, and covers no queue that is yet to be made.
type Governors struct {
	// byName holds those whose pattern is one name, as each subscription's is.
	byName    map[string][]rabbithole.Policy
	patterned []patterned
}

type patterned struct {
	rabbithole.Policy
	pattern *regexp2.Regexp // nil if it cannot be read
}

// NewGovernors reads the patterns as Perl does, for look-aheads such as ^(?!amq\.) are common.
func NewGovernors(policies []rabbithole.Policy) Governors {
	g := Governors{byName: map[string][]rabbithole.Policy{}}
	for _, p := range policies {
		name := strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(p.Pattern, "^("), ")$"), `\`, "")
		if Exactly(name) == p.Pattern {
			g.byName[name] = append(g.byName[name], p)
			continue
		}
		pattern, _ := regexp2.Compile(p.Pattern)
		g.patterned = append(g.patterned, patterned{p, pattern})
	}
	return g
}

// Of returns the policy that governs a queue, or the zero Policy.
func (g Governors) Of(q rabbithole.QueueInfo) rabbithole.Policy { return g.of(q.Name, q.Type) }

func (g Governors) of(name, kind string) rabbithole.Policy {
	matching := slices.Clone(g.byName[name])
	for _, p := range g.patterned {
		if p.matches(name) {
			matching = append(matching, p.Policy)
		}
	}
	matching = slices.DeleteFunc(matching, func(p rabbithole.Policy) bool { return !appliesTo(p, kind) })
	if len(matching) == 0 {
		return rabbithole.Policy{}
	}
	return slices.MaxFunc(matching, func(a, b rabbithole.Policy) int { return cmp.Compare(a.Priority, b.Priority) })
}

// matches takes a pattern that cannot be read to match, which errs on the side of a warning.
func (p patterned) matches(name string) bool {
	if p.pattern == nil {
		return true
	}
	found, err := p.pattern.MatchString(name)
	return found || err != nil
}

// appliesTo follows the broker, which passes over a policy that has any key the type of queue lacks.
func appliesTo(p rabbithole.Policy, kind string) bool {
	const mirroring = "ha-mode ha-params ha-sync-mode ha-promote-on-shutdown ha-promote-on-failure " +
		"queue-master-locator queue-mode max-priority "
	var targets, lacks string
	switch kind {
	case exchangeKind:
		targets = "all exchanges"
	case Quorum:
		targets = "all queues quorum_queues"
		lacks = mirroring + "max-age stream-max-segment-size-bytes initial-cluster-size"
	case Stream:
		targets = "all queues streams"
		lacks = mirroring + "expires message-ttl dead-letter-exchange dead-letter-routing-key " +
			"dead-letter-strategy max-length max-in-memory-length max-in-memory-bytes overflow delivery-limit " +
			"target-group-size"
	default:
		targets = "all queues classic_queues"
		lacks = "max-age stream-max-segment-size-bytes initial-cluster-size " +
			"delivery-limit dead-letter-strategy"
	}
	return slices.Contains(strings.Fields(targets), p.ApplyTo) &&
		!slices.ContainsFunc(strings.Fields(lacks), func(key string) bool { return p.Definition[key] != nil })
}
