package chaos

import (
	"fmt"
	"slices"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/lab"
)

func (r *run) anyNode(t *lab.Tier) *lab.Node {
	return t.Cluster.Nodes[r.dice.IntN(len(t.Cluster.Nodes))]
}

func leaderOf(t *lab.Tier, queue string) (*lab.Node, error) {
	q, err := t.API().GetQueue(t.Vhost(), queue)
	if err != nil {
		return nil, err
	}
	for _, n := range t.Cluster.Nodes {
		if n.Name == q.Node {
			return n, nil
		}
	}
	return nil, fmt.Errorf("%s is led by the unknown node %q", queue, q.Node)
}

// whole waits until every node serves and is a member of the cluster, so that the next fault is the only one.
func whole(t *lab.Tier) error {
	for _, n := range t.Cluster.Nodes {
		if err := n.Ready(); err != nil {
			return err
		}
	}
	joined := func() bool {
		nodes, err := t.API().ListNodes()
		return err == nil &&
			!slices.ContainsFunc(nodes, func(n rabbithole.NodeInfo) bool {
				return !n.IsRunning || len(n.Partitions) > 0
			})
	}
	if !lab.Poll(2*time.Minute, joined) {
		return fmt.Errorf("the cluster of %s has not come together again", t.Cluster.Nodes[0].Name)
	}
	return nil
}

// restartCluster is a power cut, but for the kernel's cache, which survives it.
func restartCluster(tier func(*run) *lab.Tier) striker {
	return func(r *run) (func() error, error) {
		for _, n := range tier(r).Cluster.Nodes {
			n.Kill()
		}
		return tier(r).Cluster.StartNodes, nil
	}
}

// splitCluster cuts a queue's leader off from the other nodes, but not from its clients.
func splitCluster(tier func(*run) *lab.Tier, queue string) striker {
	return func(r *run) (func() error, error) {
		cluster := tier(r).Cluster
		node, err := leaderOf(tier(r), queue)
		if err != nil {
			return nil, err
		}
		heal := func() error {
			cluster.Heal()
			return nil
		}
		return heal, cluster.Isolate(node)
	}
}

func loseManagement(tier func(*run) *lab.Tier) striker {
	return func(r *run) (func() error, error) {
		cluster := tier(r).Cluster
		return cluster.StartManagement, cluster.StopManagement()
	}
}

func alarm(tier func(*run) *lab.Tier, command, raised, cleared string) striker {
	return func(r *run) (func() error, error) {
		node := r.anyNode(tier(r))
		_, err := node.Ctl(command, raised)
		return func() error { _, err := node.Ctl(command, cleared); return err }, err
	}
}

// limitSubscriber shortens CIMISS's queue until lift is called. An operator policy adds to the queue's own.
func (r *run) limitSubscriber(length int) (lift func() error, err error) {
	api, vhost := r.National.API(), r.National.Vhost()
	err = lab.Done(api.PutOperatorPolicy(vhost, "full", rabbithole.OperatorPolicy{
		Pattern:    `^Q\.OBS\.TO\.CIMISS$`,
		ApplyTo:    "queues",
		Definition: rabbithole.PolicyDefinition{"max-length": length},
	}))
	return func() error { return lab.Done(api.DeleteOperatorPolicy(vhost, "full")) }, err
}

// fillSubscriber makes a queue refuse reports for a while.
func fillSubscriber(r *run) (func() error, error) {
	r.stopCIMISS()
	lift, err := r.limitSubscriber(50)
	return func() error {
		r.startCIMISS()
		return lift()
	}, err
}

// stopConsumer stands for a stop of days: the queue is full after five seconds, and the rest goes to the overflow.
// The limit stays until the consumer has caught up, as the default bound would.
func stopConsumer(r *run) (func() error, error) {
	r.stopCIMISS()
	lift, err := r.limitSubscriber(int(5 * r.Rate))
	return func() error {
		r.startCIMISS()
		r.afterCatchUp = lift
		return nil
	}, err
}

// unbindSubscriber has no repair: the ingest must put the binding back.
func unbindSubscriber(r *run) (func() error, error) {
	err := r.National.Do(func(ch *amqp.Channel) error {
		return ch.QueueUnbind(lab.CIMISSQueue, "CIMISS", "X.OBS.OUT.CIMISS", nil)
	})
	return func() error { return nil }, err
}
