package health

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/topology"
)

func applied(t *testing.T, v lab.Access, tier topology.Tier) Broker {
	t.Helper()
	b := Broker{API: v.API(), Vhost: v.Vhost(), Tier: tier, Topics: []topology.Topic{{Name: "OBS"}}}
	_, err := topology.Apply(b.API, b.Vhost, b.Tier, b.Topics)
	labtest.Must(t, err)
	return b
}

func expect(t *testing.T, found []Finding, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(found), text) {
			t.Errorf("%q is not among %v", text, found)
		}
	}
	if len(texts) == 0 && len(found) > 0 {
		t.Errorf("found %v", found)
	}
}

func TestCheckFindsWhatLosesReports(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		b := applied(t, v, topology.National)
		found, err := b.Check()
		labtest.Must(t, err)
		expect(t, found, "on one host")
		expect(t, slices.DeleteFunc(found, func(f Finding) bool { return f.Warning }))

		ch := labtest.Channel(t, v.AMQP)
		labtest.Must(t, ch.QueueUnbind("Q.OBS.INGEST", "B.*", "X.OBS.BUNDLES", nil))
		_, err = ch.QueueDeclare("old", true, false, false, false,
			amqp.Table{"x-max-length": 5, "x-overflow": "reject-publish"})
		labtest.Must(t, err)
		labtest.Must(t, ch.QueueBind("old", "R.#", "X.OBS", false, nil))
		labtest.Must(t, lab.Done(b.API.DeletePolicy(b.Vhost, "metrelay-OBS-unrouted")))
		labtest.Must(t, lab.Done(b.API.PutPolicy(b.Vhost, "short", rabbithole.Policy{
			Pattern:    "CIMISS",
			ApplyTo:    "queues",
			Definition: rabbithole.PolicyDefinition{"max-length": 5, "message-ttl": 1000},
		})))
		labtest.Must(t, lab.Done(b.API.PutOperatorPolicy(b.Vhost, "cap", rabbithole.OperatorPolicy{
			Pattern:    "INGEST",
			ApplyTo:    "queues",
			Definition: rabbithole.PolicyDefinition{"delivery-limit": 3, "max-length": 9},
		})))
		found, err = b.Check()
		labtest.Must(t, err)
		expect(t, found, "X.OBS.BUNDLES -> Q.OBS.INGEST (B.*) is missing", "alternate-exchange",
			"old is bound to X.OBS", "CIMISS drops its oldest", "CIMISS has the setting message-ttl",
			"INGEST has a delivery limit", "INGEST has a length limit")
	})
}

func TestCheckOnACluster(t *testing.T) {
	t.Parallel()
	cluster := labtest.Cluster(t, lab.ClusterOptions{Nodes: 2})
	b, ch := applied(t, cluster.Access, topology.Province), labtest.Channel(t, cluster.AMQP)
	_, err := ch.QueueDelete(lab.UplinkQueue, false, false, false)
	labtest.Must(t, err)
	_, err = ch.QueueDeclare(lab.UplinkQueue, true, false, false, false,
		amqp.Table{amqp.QueueTypeArg: topology.Quorum, "x-quorum-initial-group-size": 1})
	labtest.Must(t, err)
	b.Topics[0].Processor = new(false)
	var found []Finding
	labtest.Eventually(t, "the broker to name the queue's members", func() bool {
		found, err = b.Check()
		return err == nil && strings.Contains(fmt.Sprint(found), "Q.OBS.TO.BABJ is on 1 of 2 nodes")
	})
	expect(t, found, "Q.OBS.TO.Server is bound to X.OBS and has no consumer")
	expect(t, slices.DeleteFunc(found, func(f Finding) bool {
		return f.Kind != "replication" || f.Warning || f.Subject == lab.UplinkQueue
	}))
}

func TestWatchPutsBackABindingAndNamesTheGap(t *testing.T) {
	t.Parallel()
	v := labtest.Vhost(t)
	b := applied(t, v, topology.Province)
	w := newWatcher(b, alarm.NewSet(zerolog.Nop()))
	w.look(t.Context())
	labtest.Must(t, labtest.Channel(t, v.AMQP).QueueUnbind("Q.OBS.TO.BABJ", "R.#", "X.OBS", nil))
	expect(t, w.look(t.Context()), "X.OBS -> Q.OBS.TO.BABJ (R.#) was deleted", "missing from 20", "--upstream")
	plan, err := topology.PlanFor(b.API, b.Vhost, b.Tier, b.Topics)
	if err != nil || len(plan.Changes) > 0 {
		t.Errorf("still planned: %v, %v", plan, err)
	}

	w.show(w.look(t.Context()))
	raised := len(w.alarms.Set.List())
	w.show(nil)
	if raised == 0 || len(w.alarms.Set.List()) > 0 {
		t.Errorf("raised %d, left %v", raised, w.alarms.Set.List())
	}
}

func TestNodes(t *testing.T) {
	const gib = 1 << 30
	nodes := []rabbithole.NodeInfo{
		{Name: "r1@a", IsRunning: true, MemAlarm: true, DiskFree: 2 * gib, DiskFreeLimit: gib},
		{Name: "r2@a", IsRunning: true, DiskFreeAlarm: true},
		{Name: "r3@b"},
	}
	expect(t, nodeFindings(nodes), "r1@a has a memory alarm", "r1@a has only 2.0 GiB", "r2@a has a disk alarm",
		"r3@b is down")
	expect(t, hostFindings(nodes), "two hosts")
	expect(t, hostFindings(append(nodes, rabbithole.NodeInfo{Name: "r4@c"})))

	queues := []rabbithole.QueueInfo{
		{Name: "a", Type: topology.Classic},
		{Name: "b", Type: topology.Quorum, Members: []string{"r1@a"}},
	}
	s := survey{nodes: nodes, live: &topology.Live{}, want: &topology.Topology{Queues: queues}}
	expect(t, s.replicationFindings(queues), "a is a classic queue", "b is on 1 of 3 nodes")

	trend, start := diskTrend{}, time.Now()
	at := func(after time.Duration, free int) []Finding {
		return trend.findings([]rabbithole.NodeInfo{{Name: "r1@a", DiskFree: free * gib}}, start.Add(after))
	}
	expect(t, at(0, 100))
	expect(t, at(time.Minute, 95))
	expect(t, at(30*time.Minute, 90), "full in 4.5 hours")
	expect(t, at(time.Hour, 89))
}
