package topology

import (
	"cmp"
	"fmt"
	"slices"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

// The types of queue.
const (
	Quorum  = "quorum"
	Classic = "classic"
	Stream  = "stream"
)

// A Topology is part of one virtual host, in the terms of RabbitMQ's management API.
type Topology struct {
	Exchanges []rabbithole.ExchangeInfo
	Queues    []rabbithole.QueueInfo
	Bindings  []rabbithole.BindingInfo
	Policies  []rabbithole.Policy

	// QuorumByDefault makes quorum the virtual host's default type of queue, which is what
	// lets a consumer redeclare a quorum queue with no arguments.
	QuorumByDefault bool
}

// Queue finds a queue or a stream.
func (t *Topology) Queue(name string) (rabbithole.QueueInfo, bool) {
	return find(t.Queues, func(q rabbithole.QueueInfo) bool { return q.Name == name })
}

// Exchange finds an exchange.
func (t *Topology) Exchange(name string) (rabbithole.ExchangeInfo, bool) {
	return find(t.Exchanges, func(x rabbithole.ExchangeInfo) bool { return x.Name == name })
}

// Policy finds a policy.
func (t *Topology) Policy(name string) (rabbithole.Policy, bool) {
	return find(t.Policies, func(p rabbithole.Policy) bool { return p.Name == name })
}

// Bound reports whether the topology has a binding like b, whatever its arguments.
func (t *Topology) Bound(b rabbithole.BindingInfo) bool {
	return slices.ContainsFunc(t.Bindings, func(has rabbithole.BindingInfo) bool {
		return has.Source == b.Source && has.Destination == b.Destination &&
			has.DestinationType == b.DestinationType && has.RoutingKey == b.RoutingKey
	})
}

func find[T any](list []T, is func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(list, is); i >= 0 {
		return list[i], true
	}
	return found, false
}

func (t *Topology) addExchange(name, kind string, internal bool) {
	t.Exchanges = append(t.Exchanges, rabbithole.ExchangeInfo{
		Name: name, Type: kind, Durable: true, Internal: internal, Arguments: map[string]any{},
	})
}

// addQueue returns the queue's arguments, for the few settings that no policy can give.
func (t *Topology) addQueue(name, kind string) map[string]any {
	arguments := map[string]any{}
	if kind != Classic {
		arguments["x-queue-type"] = kind
	}
	t.Queues = append(t.Queues, rabbithole.QueueInfo{Name: name, Type: kind, Durable: true, Arguments: arguments})
	return arguments
}

func (t *Topology) bind(source, destinationType, destination string, keys ...string) {
	for _, key := range keys {
		t.Bindings = append(t.Bindings, rabbithole.BindingInfo{
			Source:          source,
			DestinationType: destinationType,
			Destination:     destination,
			RoutingKey:      key,
			Arguments:       map[string]any{},
		})
	}
}

// addConsumed adds a queue that another program reads, and may redeclare as durable with no arguments.
// It returns the type that the queue has or will have.
func (t *Topology) addConsumed(live *Live, name string) string {
	existing, _ := live.Queue(name)
	kind := cmp.Or(existing.Type, live.redeclarable())
	if _, added := t.Queue(name); !added {
		t.addQueue(name, kind)
	}
	t.QuorumByDefault = t.QuorumByDefault || live.redeclarable() == Quorum
	return kind
}

// validate refuses names that two parts share, since they would take each other's messages.
func (t *Topology) validate() error {
	var names []string
	for _, q := range t.Queues {
		names = append(names, "queue "+q.Name)
	}
	for _, x := range t.Exchanges {
		names = append(names, "exchange "+x.Name)
	}
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			return fmt.Errorf("the settings give the %s two jobs: give each topic and each of its parts a name "+
				"of its own", names[i])
		}
	}
	return nil
}
