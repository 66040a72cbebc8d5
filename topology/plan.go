package topology

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

// A Plan is the difference between what is wanted and what is there. It never holds a deletion.
type Plan struct {
	Changes   []Change `json:"changes"`
	Conflicts []string `json:"conflicts"` // what must be settled by hand before Apply does anything
	Notes     []string `json:"notes"`     // what is kept although it differs from the default

	missing Topology
	live    *Live
}

// A Change is one thing that Apply makes or sets.
type Change struct {
	Action string `json:"action"` // create or update
	Kind   string `json:"kind"`   // vhost, policy, exchange, queue, binding or record
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
}

// Compare plans the way from live to want.
func Compare(want *Topology, live *Live) *Plan {
	p := &Plan{Changes: []Change{}, Conflicts: []string{}, Notes: []string{}, live: live}
	if live.info == nil {
		p.change("create", "vhost", live.Vhost, "")
	}
	if p.missing.QuorumByDefault = want.QuorumByDefault && !live.QuorumByDefault; p.missing.QuorumByDefault {
		p.change("update", "vhost", live.Vhost, "default queue type quorum")
	}
	for _, policy := range want.Policies {
		p.comparePolicy(policy)
	}
	others := slices.DeleteFunc(slices.Clone(live.Policies), func(p rabbithole.Policy) bool {
		return strings.HasPrefix(p.Name, policyPrefix)
	})
	ours, theirs := NewGovernors(want.Policies), NewGovernors(others)
	for _, x := range want.Exchanges {
		has := p.compareExchange(x)
		p.compareGovernors(x.Name, ours.of(x.Name, exchangeKind), theirs.of(x.Name, exchangeKind), has.Arguments)
	}
	for _, q := range want.Queues {
		has := p.compareQueue(q)
		p.compareGovernors(q.Name, ours.Of(has), theirs.Of(has), has.Arguments)
	}
	for _, b := range want.Bindings {
		p.compareBinding(b, want)
	}
	return p
}

func (p *Plan) change(action, kind, name, detail string) {
	p.Changes = append(p.Changes, Change{action, kind, name, detail})
}

func (p *Plan) conflict(format string, args ...any) {
	p.Conflicts = append(p.Conflicts, fmt.Sprintf(format, args...))
}

// spell gives one text for a number, whether it is an int of ours or a float64 of the broker's.
func spell(value any) string {
	text, _ := json.Marshal(value) // It came from JSON, or is a literal of this package.
	return string(text)
}

func (p *Plan) comparePolicy(want rabbithole.Policy) {
	has, exists := p.live.Policy(want.Name)
	has.Vhost = ""
	switch {
	case !exists:
		p.change("create", "policy", want.Name, spell(want.Definition))
	case spell(has) != spell(want):
		p.change("update", "policy", want.Name, spell(want.Definition)+", was "+spell(has.Definition))
	default:
		return
	}
	p.missing.Policies = append(p.missing.Policies, want)
}

// compareExchange returns the exchange as it will be.
func (p *Plan) compareExchange(want rabbithole.ExchangeInfo) rabbithole.ExchangeInfo {
	has, exists := p.live.Exchange(want.Name)
	if !exists {
		p.change("create", "exchange", want.Name, want.Type)
		p.missing.Exchanges = append(p.missing.Exchanges, want)
		return want
	}
	if has.Type != want.Type || !has.Durable || bool(has.AutoDelete) {
		p.conflict("the exchange %s exists, but is not a lasting %s exchange: set another name under [topic.names]",
			want.Name, want.Type)
	}
	return has
}

// compareQueue returns the queue as it will be.
func (p *Plan) compareQueue(want rabbithole.QueueInfo) rabbithole.QueueInfo {
	const single, remedy = "x-single-active-consumer", "set another name under [topic.names], " +
		"or empty the queue and delete it"
	has, exists := p.live.Queue(want.Name)
	switch {
	case !exists:
		p.change("create", "queue", want.Name, want.Type)
		p.missing.Queues = append(p.missing.Queues, want)
		return want
	case !has.Durable || bool(has.AutoDelete):
		p.conflict("the queue %s exists, but would not outlast a restart or its consumer: %s", want.Name, remedy)
	case (has.Type == Stream) != (want.Type == Stream):
		p.conflict("the queue %s is of the type %s, not %s: %s", want.Name, has.Type, want.Type, remedy)
	case want.Arguments[single] == true && has.Arguments[single] != true:
		p.conflict("the queue %s lacks %s, so it would serve two readers at once: %s", want.Name, single, remedy)
	case has.Type != want.Type:
		p.Notes = append(p.Notes, fmt.Sprintf("%s stays a %s queue", want.Name, has.Type))
	}
	return has
}

// compareGovernors lets another's policy stand, provided that it says what keeps reports safe.
func (p *Plan) compareGovernors(name string, ours, theirs rabbithole.Policy, arguments map[string]any) {
	if ours.Name == "" || theirs.Name == "" {
		return
	}
	if theirs.Priority <= ours.Priority {
		p.conflict("the policy %s would displace %s from %s: give %[2]s a priority of 0 or more, or narrow its pattern",
			ours.Name, theirs.Name, name)
		return
	}
	lacks := map[string]any{}
	needed := []string{
		"delivery-limit", "consumer-disconnected-timeout", "alternate-exchange", "max-age", "max-length-bytes",
	}
	for _, key := range needed {
		if key == "max-length-bytes" && ours.Definition["overflow"] != nil {
			// Only a stream must have it. A queue with no limit loses nothing, and has an alarm when it is long.
			continue
		}
		need, given := ours.Definition[key], Setting(theirs, arguments, key)
		if need != nil && (given == nil || key == "delivery-limit" && spell(given) != spell(need)) {
			lacks[key] = need
		}
	}
	if len(lacks) > 0 {
		p.conflict("%s is governed by the policy %s, which is not metrelay's to displace: add %s to it, "+
			"or narrow its pattern", name, theirs.Name, spell(lacks))
		return
	}
	keys := strings.Join(slices.Sorted(maps.Keys(ours.Definition)), ", ")
	p.Notes = append(p.Notes, fmt.Sprintf("%s stays under the policy %s, so %s does not set its %s",
		name, theirs.Name, ours.Name, keys))
}

// Setting returns what a queue's or an exchange's arguments, or else its policy, say for a policy key; nil if nothing.
func Setting(policy rabbithole.Policy, arguments map[string]any, key string) any {
	for _, value := range []any{arguments["x-"+key], arguments[key]} {
		if value != nil {
			return value
		}
	}
	return policy.Definition[key]
}

func (p *Plan) compareBinding(b rabbithole.BindingInfo, want *Topology) {
	if p.live.Bound(b) {
		return
	}
	_, exists := p.live.Exchange(b.Destination)
	if _, planned := want.Exchange(b.Destination); b.DestinationType == "exchange" && !exists && !planned {
		p.conflict("the exchange %s, which is the target of the subscription %s, does not exist: declare it, "+
			"or unsubscribe", b.Destination, b.RoutingKey)
		return
	}
	if len(b.Arguments) > 0 {
		p.change("create", "record", b.RoutingKey, "on "+b.Source)
	} else {
		p.change("create", "binding", b.Source+" -> "+b.Destination, b.RoutingKey)
	}
	p.missing.Bindings = append(p.missing.Bindings, b)
}
