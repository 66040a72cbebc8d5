package topology_test

import (
	"strings"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/topology"
)

const disconnectedTimeout = "consumer-disconnected-timeout"

func TestEveryQuorumQueueLetsGoOfADeadNodeFromRabbitMQ43(t *testing.T) {
	t.Parallel()
	for version, want := range map[topology.Version]any{
		{Major: 3, Minor: 10}: nil,
		{Major: 4, Minor: 2}:  nil,
		{Major: 4, Minor: 3}:  int64(500),
		{Major: 5, Minor: 0}:  int64(500),
	} {
		for _, tier := range []topology.Tier{topology.Province, topology.National} {
			planned, err := topology.Describe(tier, obs(), &topology.Live{Vhost: "/", Version: version})
			labtest.Must(t, err)
			if len(planned.Queues) == 0 {
				t.Fatalf("%s on %s has no queues", tier, version)
			}
			policies := topology.NewGovernors(planned.Policies)
			for _, q := range planned.Queues {
				got := policies.Of(q).Definition[disconnectedTimeout]
				if q.Type == topology.Quorum && got != want || q.Type != topology.Quorum && got != nil {
					t.Errorf("on %s the %s queue %s has the timeout %v", version, q.Type, q.Name, got)
				}
			}
		}
	}
}

func TestACentresOwnPolicyNeedsTheTimeoutOnRabbitMQ43(t *testing.T) {
	t.Parallel()
	own := rabbithole.PolicyDefinition{"delivery-limit": -1}
	live := &topology.Live{Vhost: "/", Version: topology.Version{Major: 4, Minor: 3}}
	live.Policies = []rabbithole.Policy{{Name: "own", Pattern: "LEASE$", ApplyTo: "queues", Definition: own}}
	planned, err := topology.Describe(topology.National, obs(), live)
	labtest.Must(t, err)

	conflicts := topology.Compare(planned, live).Conflicts
	if len(conflicts) != 1 || !strings.Contains(conflicts[0], `add {"`+disconnectedTimeout+`":500}`) {
		t.Errorf("without the key: %q", conflicts)
	}
	own[disconnectedTimeout] = 2000
	conflicts = topology.Compare(planned, live).Conflicts
	if len(conflicts) != 0 {
		t.Errorf("with a timeout of the centre's choice: %q", conflicts)
	}
}
