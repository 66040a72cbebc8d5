package health

import (
	"slices"
	"strings"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/topology"
)

func (s survey) topologyFindings() []Finding {
	var found []Finding
	plan := topology.Compare(s.want, s.live)
	for _, c := range plan.Changes {
		state := "is missing"
		if c.Action == "update" {
			state = "differs from what is needed"
		}
		subject := c.Name
		if c.Detail != "" && c.Kind != "queue" && c.Kind != "exchange" {
			subject += " (" + c.Detail + ")"
		}
		found = append(found,
			fault("topology", subject,
				"the %s %s %s: run the server's init, or metctl topology apply with its settings",
				c.Kind, subject, state))
	}
	for _, conflict := range plan.Conflicts {
		found = append(found, fault("topology", conflict, "%s", conflict))
	}
	for _, want := range s.want.Queues {
		if q, exists := s.live.Queue(want.Name); exists && q.Type != topology.Stream {
			found = append(found, s.limitFindings(q)...)
		}
	}
	return append(found, s.neighbourFindings()...)
}

// setting reads a key as the broker does, an operator policy first.
func (s survey) setting(q rabbithole.QueueInfo, key string) any {
	if value := s.operator.Of(q).Definition[key]; value != nil {
		return value
	}
	return topology.Setting(s.inForce.Of(q), q.Arguments, key)
}

func (s survey) limited(q rabbithole.QueueInfo) bool {
	return s.setting(q, "max-length") != nil || s.setting(q, "max-length-bytes") != nil
}

// subscribed reports whether dispatch feeds the queue, and so can feed it later what it refuses now.
func (s survey) subscribed(queue string) bool {
	return slices.ContainsFunc(s.Topics, func(t topology.Topic) bool {
		return slices.ContainsFunc(s.want.Bindings, func(b rabbithole.BindingInfo) bool {
			return t.Names(s.Tier).IsOut(b.Source) && b.Destination == queue
		})
	})
}

// mayRefuse reports whether a queue is the national backlog's or the pieces'. Their senders keep what they refuse.
func (s survey) mayRefuse(queue string) bool {
	return slices.ContainsFunc(s.Topics, func(t topology.Topic) bool {
		names := t.Names(s.Tier)
		return queue == names.Backlog || queue == names.Pieces
	})
}

// limitFindings finds the settings by which a queue drops messages, other than those a subscription asked for.
func (s survey) limitFindings(q rabbithole.QueueInfo) []Finding {
	var found []Finding
	if q.Type == topology.Quorum {
		limit, set := s.setting(q, "delivery-limit").(float64)
		if set && limit >= 0 || !set && s.live.Version.AtLeast(4, 0) {
			found = append(found,
				fault("topology", q.Name+" delivery-limit",
					"%s has a delivery limit, and discards a report whose consumer keeps failing: "+
						"remove the limit (on RabbitMQ 4, set delivery-limit to -1)", q.Name))
		}
	}
	asked := s.wanted.Of(q).Definition
	for _, key := range []string{"message-ttl", "expires"} {
		if s.setting(q, key) != nil && asked[key] == nil {
			found = append(found, fault("topology", q.Name+" "+key,
				"%s has the setting %s, and discards reports that wait: remove it", q.Name, key))
		}
	}
	switch {
	case !s.limited(q), s.mayRefuse(q.Name) && s.setting(q, "overflow") == "reject-publish":
	case !s.subscribed(q.Name):
		found = append(found, fault("topology", q.Name+" max-length",
			"%s has a length limit, and drops or refuses reports when full: remove it", q.Name))
	case s.setting(q, "overflow") != "reject-publish" && s.setting(q, "overflow") != asked["overflow"]:
		found = append(found, fault("topology", q.Name+" overflow",
			"%s drops its oldest report when full: set overflow to reject-publish", q.Name))
	}
	return found
}

// neighbours yields others' queues that a topic's exchange feeds, each with that exchange.
func (s survey) neighbours(yield func(queue rabbithole.QueueInfo, exchange string) bool) {
	for _, b := range s.live.Bindings {
		if !slices.ContainsFunc(s.Topics, func(t topology.Topic) bool { return t.Names(s.Tier).Exchange == b.Source }) {
			continue
		}
		q, exists := s.live.Queue(b.Destination)
		if _, ours := s.want.Queue(b.Destination); exists && !ours && !yield(q, b.Source) {
			return
		}
	}
}

// neighbourFindings finds those that, once full, make the broker refuse what senders publish.
func (s survey) neighbourFindings() []Finding {
	var found []Finding
	for q, exchange := range s.neighbours {
		overflow, _ := s.setting(q, "overflow").(string)
		if s.limited(q) && strings.HasPrefix(overflow, "reject-publish") {
			found = append(found,
				fault("topology", q.Name+" overflow",
					"%s is bound to %s and refuses reports when full, which stops every sender: "+
						"make it a subscription, or remove its limit", q.Name, exchange))
		}
	}
	return found
}

// unreadFindings finds those that grow for ever, as a processor's does that was turned off after it was made.
func (s survey) unreadFindings(queues []rabbithole.QueueInfo) []Finding {
	if s.noStatistics { // Every queue then seems to have no consumer.
		return nil
	}
	var found []Finding
	for q, exchange := range s.neighbours {
		unread := slices.ContainsFunc(queues, func(counted rabbithole.QueueInfo) bool {
			return counted.Name == q.Name && counted.Consumers == 0
		})
		if unread && q.Type != topology.Stream && !s.limited(q) {
			found = append(found,
				warning("topology", q.Name+" unread",
					"%s is bound to %s and has no consumer, so it fills the disk: start its reader, "+
						"or remove it with rabbitmqctl delete_queue", q.Name, exchange))
		}
	}
	return slices.Compact(found)
}

func (s survey) replicationFindings(queues []rabbithole.QueueInfo) []Finding {
	var found []Finding
	for _, q := range queues {
		if _, ours := s.want.Queue(q.Name); !ours {
			continue
		}
		mirrored := !s.live.Version.AtLeast(4, 0) && s.setting(q, "ha-mode") != nil
		switch {
		case q.Type == topology.Classic && !mirrored:
			found = append(found,
				fault("replication", q.Name,
					"%s is a classic queue on one node, and is lost with it: make it a quorum queue; "+
						"see docs/adoption.md", q.Name))
		case len(q.Members) > 0 && len(q.Members) < min(3, len(s.nodes)):
			found = append(found,
				fault("replication", q.Name,
					"%s is on %d of %d nodes: add members with rabbitmq-queues grow or rabbitmq-streams add_replica",
					q.Name, len(q.Members), len(s.nodes)))
		}
	}
	return found
}
