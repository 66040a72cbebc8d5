// Package intake is how a server takes reports from a queue: as its only
// reader, and through one set of checks.
package intake

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/topology"
)

// tag tells a server's consumer from another program's, metctl's included.
const tag = "metrelay-server-"

const (
	guardEvery = 2 * time.Second
	// listLag is how long the management API may take to list a new consumer.
	listLag = 7 * time.Second
	// lingering is longer than the broker counts the consumer of a frozen server, which is three heartbeats.
	lingering = 12 * time.Second
	// handover lets the last session's consumer go, so that what it held comes first. It is short, since
	// the broker goes on counting a consumer whose node has failed until that node returns.
	handover = 300 * time.Millisecond
)

// A Source is a queue that is being read; see [broker.Consumer].
type Source interface {
	Next(ctx context.Context, limit int) ([]*amqp.Delivery, error)
	Ack(deliveries ...*amqp.Delivery) error
}

// An Opener is [Queues], or a simulation's stand-in.
type Opener interface {
	Open(*broker.Session, broker.Subscription) (from Source, waiting int, err error)
}

// Queues opens the queues that a server must read alone: two readers would each get half of the reports.
type Queues struct {
	Endpoint broker.Endpoint
	API      *management.Client
	Names    topology.Names
	// Alarms, if set, has one while a queue has a second reader that cannot be told from this server.
	Alarms *alarm.Set
}

// settings gives each queue's key under [topic.names].
func (qs Queues) settings() map[string]string {
	n := qs.Names
	settings := map[string]string{
		n.Intake: "intake", n.Backlog: "backlog", n.Remote: "remote", n.Uplink: "uplink", n.Pieces: "pieces",
	}
	delete(settings, "")
	return settings
}

// Vet stops a starting server if another program reads one of the queues, before it has taken any of that program's
// reports.
// It comes before the lease, so that no takeover waits for the management API.
func (qs Queues) Vet(ctx context.Context) error {
	conn, err := qs.Endpoint.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	read := func(queue string) bool { return consumers(conn, queue) > 0 }
	queues := slices.Sorted(maps.Keys(qs.settings()))
	for start := time.Now(); slices.ContainsFunc(queues, read); {
		listed, err := qs.findStranger(queues...)
		if err != nil {
			return err
		}
		if read(qs.Names.Lease) { // A running server accounts for the readers, and guards them.
			break
		}
		if listed && time.Since(start) > listLag {
			break
		}
		if !listed && !qs.countsAreSure() { // The guard goes on looking, and reports do not wait for the API.
			break
		}
		if i := slices.IndexFunc(queues, read); i >= 0 && time.Since(start) > lingering {
			return qs.strangerError(queues[i], unnamed)
		}
		if !broker.Sleep(ctx, handover) {
			return ctx.Err()
		}
	}
	return conn.Err()
}

// consumers counts none in a queue that cannot be asked: whoever opens it meets that failure too.
func consumers(conn *broker.Conn, queue string) int {
	state, _ := conn.Inspect(queue)
	return state.Consumers
}

// Open starts consuming, and says how many messages were waiting. It stops the
// server if another program reads the queue during the session.
func (qs Queues) Open(session *broker.Session, s broker.Subscription) (c Source, waiting int, err error) {
	watcher, err := session.Dial(qs.Endpoint)
	if err != nil {
		return nil, 0, err
	}
	if waiting, err = awaitHandover(session.Taking, watcher, s.Queue); err != nil {
		return nil, 0, err
	}
	conn, err := session.Dial(qs.Endpoint)
	if err != nil {
		return nil, 0, err
	}
	s.Tag = tag
	consumer, err := conn.Consume(s)
	if err != nil {
		return nil, 0, err
	}
	// Not waited for: a call to the management API cannot be cut short.
	go qs.guard(session, watcher, consumer, s.Queue)
	return consumer, waiting, nil
}

func awaitHandover(ctx context.Context, conn *broker.Conn, queue string) (waiting int, err error) {
	for start := time.Now(); ; {
		state, err := conn.Inspect(queue)
		if err != nil || state.Consumers == 0 || time.Since(start) > handover {
			return state.Messages, err
		}
		if !broker.Sleep(ctx, handover/4) {
			return 0, ctx.Err()
		}
	}
}

// guard stops the server if another program reads the queue. Without the API's list it has only the count of
// consumers, which is also 2 in a handover, after a change of prefetch, and for as long as a node is down.
func (qs Queues) guard(session *broker.Session, watcher *broker.Conn, own *broker.Consumer, queue string) {
	alarms := alarm.Group{Set: qs.Alarms}
	defer alarms.Show(nil)
	explained := time.Now()
	for wait := handover; broker.Sleep(session.Taking, wait); wait = guardEvery {
		unexplained, err := qs.checkReaders(watcher, own, queue)
		switch {
		case err != nil:
			session.Stop(err)
		case !unexplained:
			explained = time.Now()
			alarms.Show(nil)
		case time.Since(explained) < lingering:
		case qs.countsAreSure():
			session.Stop(qs.strangerError(queue, unnamed))
		case qs.Alarms != nil:
			alarms.Show(map[[2]string]string{{"reader", queue}: fmt.Sprintf("the queue %s has a second reader, "+
				"and it is unknown whether that is another program, which takes "+
				"part of the reports, or is left from a node that is down: see rabbitmqctl list_consumers", queue)})
		}
	}
}

// checkReaders reports whether the queue has a further reader that the API cannot name.
func (qs Queues) checkReaders(watcher *broker.Conn, own *broker.Consumer, queue string) (unexplained bool, err error) {
	if consumers(watcher, queue) <= own.Subscriptions() {
		return false, nil
	}
	listed, err := qs.findStranger(queue)
	return !listed, err
}

// countsAreSure reports whether every node is known to run, so that no counted consumer is left from a failed one.
func (qs Queues) countsAreSure() bool {
	nodes, err := qs.API.ListNodes()
	return err == nil && !slices.ContainsFunc(nodes, func(n rabbithole.NodeInfo) bool { return !n.IsRunning })
}

// findStranger follows a count from AMQP, which is prompt. The API's list lags, but it has names.
// There is no list while the API is away, or the broker's statistics are off.
func (qs Queues) findStranger(queues ...string) (listed bool, stranger error) {
	list, err := qs.API.Consumers()
	for _, c := range list {
		if slices.Contains(queues, c.Queue.Name) && !strings.HasPrefix(c.Tag, tag) {
			who := fmt.Sprintf("user %q, connection %q", c.Channel.User, c.Channel.Connection)
			return true, qs.strangerError(c.Queue.Name, who)
		}
	}
	return err == nil, nil
}

const unnamed = "the management API does not name it; see rabbitmqctl list_consumers"

func (qs Queues) strangerError(queue, who string) error {
	return broker.Stop(fmt.Errorf("another program is reading the queue %s (%s), and each would get only part of the "+
		"reports; "+
		"stop that program, or give this server a queue of its own: "+
		"set %s under [topic.names], then run \"metctl topology apply\"", queue, who, qs.settings()[queue]))
}
