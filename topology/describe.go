package topology

import (
	"errors"
	"maps"
	"slices"
)

// A stream gives up old entries a segment at a time, so a small one keeps it near its limit.
const segmentBytes = 32 << 20

// Describe returns what the topics need in a virtual host. It depends on what is there: on the
// broker's version, on the subscriptions recorded, and on the queues of a system being adopted.
func Describe(tier Tier, topics []Topic, live *Live) (*Topology, error) {
	t := &Topology{}
	for _, topic := range topics {
		if err := errors.Join(topic.Validate(), live.hasStreams()); err != nil {
			return nil, err
		}
		n := topic.Names(tier)
		t.addCommon(n)
		if tier == National {
			t.addNational(n)
		} else {
			t.addProvince(n, live)
		}
		t.addPolicies(topic, n, live)
		subscriptions, err := t.subscriptions(tier, n, live)
		if err != nil {
			return nil, err
		}
		for _, s := range subscriptions {
			t.AddSubscription(n, s, live)
		}
	}
	return t, t.validate()
}

func (t *Topology) addCommon(n Names) {
	t.addExchange(n.Exchange, "topic", false)
	t.addExchange(n.State, "fanout", true)
	t.addExchange(n.Control, "fanout", false)
	t.addQueue(n.Intake, Quorum)
	t.bind(n.Exchange, "queue", n.Intake, ReportKeys, HeartbeatKeys)
	t.addQueue(n.Pieces, Quorum)
	t.bind(n.Exchange, "queue", n.Pieces, PieceKeys)
	t.addQueue(n.Quarantine, Quorum)
	maps.Copy(t.addQueue(n.Lease, Quorum), n.Arguments(n.Lease))
	for _, stream := range []string{n.Journal, n.Totals, n.PieceStream, n.FileStates} {
		maps.Copy(t.addQueue(stream, Stream), n.Arguments(stream))
	}
}

func (t *Topology) addNational(n Names) {
	t.addExchange(n.Bundles, "topic", false)
	t.bind(n.Bundles, "queue", n.Intake, BundleKeys)
	t.addQueue(n.Backlog, Quorum)
	t.bind(n.Bundles, "queue", n.Backlog, BacklogKeys)
	t.addQueue(n.Wishes, Quorum)
	t.bind(n.Bundles, "queue", n.Wishes, WishKeys)
	t.addExchange(n.Unrouted, "fanout", true)
	t.bind(n.Unrouted, "queue", n.Quarantine, "")
}

func (t *Topology) addProvince(n Names, live *Live) {
	t.addQueue(n.Remote, Quorum)
	if n.Processor != "" {
		kind := t.addConsumed(live, n.Processor)
		definition := keepExpired(live.consumedPolicy(kind), kind, n)
		t.bind(n.Exchange, "queue", n.Processor, ReportKeys)
		t.addPolicy(n, "processor", "queues", priorityQueue, Exactly(n.Processor), definition)
	}
	if n.Uplink != "" {
		t.addQueue(n.Uplink, Quorum)
		t.bind(n.Exchange, "queue", n.Uplink, ReportKeys)
		for _, parked := range n.Parked {
			t.addQueue(parked, Quorum)
		}
	}
}

// subscriptions returns the recorded subscriptions. On a national broker's first apply it adds the
// default ones, unless the exchange already has consumers: they would get each report twice.
func (t *Topology) subscriptions(tier Tier, n Names, live *Live) ([]Subscription, error) {
	list, err := live.Subscriptions(n)
	if err != nil || tier != National {
		return list, err
	}
	if seeded, err := live.seeded(n); seeded || err != nil {
		return list, err
	}
	if !live.adopted(n) {
		for _, s := range []Subscription{{Name: "CIMISS", Form: "cts2"}, {Name: "MICAPS", Form: "raw"}} {
			if slices.ContainsFunc(list, func(r Subscription) bool { return r.Name == s.Name }) {
				continue
			}
			s.Queue = n.Subscriber(s.Name)
			list = append(list, s)
			if err := addRecord(t, n, SubscriptionKind, s.Name, s); err != nil {
				return nil, err
			}
		}
	}
	return list, addRecord(t, n, seededKind, seededName, true)
}
