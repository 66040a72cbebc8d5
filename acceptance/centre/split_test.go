package centre_test

import (
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func TestASplitClusterKeepsOneActiveServer(t *testing.T) {
	t.Parallel()
	cluster := labtest.Cluster(t, lab.ClusterOptions{Nodes: 3, Splittable: true})
	cutOff, other := cluster.Nodes[0], cluster.Nodes[1]
	config := initialise(t, ingest, "", cluster.Flags()...)
	// The servers pass HAProxy by, so that only the lease can make the first one stand by.
	first := serve(t, ingest, config, cutOff.Flags()...)
	second := labtest.Start(t, ingest, append([]string{
		"run", "--config", config, "--state", t.TempDir(), "--http-listen", lab.Loopback(lab.FreePort()),
	}, other.Flags()...)...)
	says(t, second, "standing by")
	checker := sim.NewChecker(lab.MICAPSQueue)
	checker.Watch(t.Context(), cluster.AMQP)
	f := startFlow(t, cluster.AMQP, checker)
	f.goesOn("at first")

	labtest.Must(t, cluster.Isolate(cutOff))
	says(t, second, "dispatching from")
	says(t, cluster.HAProxy, "brokers/node1 is DOWN")
	f.goesOn("during the split")
	fails(t, "the node "+cutOff.Name+" is down", ingest, "check", "--config", config)

	cluster.Heal()
	says(t, cluster.HAProxy, "brokers/node1 is UP")
	labtest.Eventually(t, "the first server to stand by", func() bool {
		return strings.Count(first.Output(), "standing by") > 1
	})
	labtest.Eventually(t, "one reader of the intake", func() bool {
		q, err := cluster.Queue(lab.IngestQueue)
		return err == nil && q.Consumers == 1
	})
	f.goesOn("after the split")
	f.end()

	// These readers stand for servers of an earlier release, whose lease does not expire. There are two, since the
	// real server may stop at the sight of them.
	for range 2 {
		ch := labtest.Channel(t, cutOff.AMQP)
		_, err := ch.Consume(lab.IngestQueue, "metrelay-old", false, false, false, false, nil)
		labtest.Must(t, err)
	}
	fails(t, "two servers are active", ingest, "check", "--config", config)
	for _, node := range []string{"node2", "node3"} {
		if strings.Contains(cluster.HAProxy.Output(), "brokers/"+node+" is DOWN, reason: Layer7") {
			t.Errorf("HAProxy took %s of the majority out: %s", node, cluster.HAProxy.Tail())
		}
	}
}
