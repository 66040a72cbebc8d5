package topology

import (
	"maps"
	"slices"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/rabbit/record"
)

// This record says that the default subscriptions have been offered, so that one that was removed stays removed.
const seededKind, seededName = "topology", "defaults"

func recorded[T any](l *Live, n Names, kind string) (map[string]T, error) {
	records, err := record.FromBindings(slices.DeleteFunc(slices.Clone(l.Bindings),
		func(b rabbithole.BindingInfo) bool { return b.Source != n.State }))
	if err != nil {
		return nil, err
	}
	return record.Decode[T](records, kind)
}

// Subscriptions returns a topic's recorded subscriptions, by name.
func (l *Live) Subscriptions(n Names) ([]Subscription, error) {
	byName, err := recorded[Subscription](l, n, SubscriptionKind)
	return *each(slices.Sorted(maps.Keys(byName)), func(name string) Subscription { return byName[name] }), err
}

func (l *Live) seeded(n Names) (bool, error) {
	marks, err := recorded[bool](l, n, seededKind)
	return marks[seededName], err
}

func addRecord[T any](t *Topology, n Names, kind, name string, value T) error {
	r, err := record.New(kind, name, value)
	t.Bindings = append(t.Bindings, r.Bindings(n.State)...)
	return err
}
