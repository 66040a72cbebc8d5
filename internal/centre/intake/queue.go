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

	amqp "github.com/rabbitmq/amqp091-go"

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
	// handover lets the last session's consumer go, so that what it held comes first. It is short, since
	// the broker goes on counting a consumer whose node has failed until that node returns.
	handover = 300 * time.Millisecond
)

// A Source is a queue that is being read; see [broker.Consumer].
type Source interface {
	Next(ctx context.Context, limit int) ([]*amqp.Delivery, error)
	Ack(deliveries ...*amqp.Delivery) error
}

// Queues opens the queues that a server must read alone: two readers would each get half of the reports.
type Queues struct {
	Endpoint broker.Endpoint
	API      *management.Client
	Names    topology.Names
}

// settings gives each queue's key under [topic.names].
func (qs Queues) settings() map[string]string {
	n := qs.Names
	settings := map[string]string{n.Intake: "intake", n.Backlog: "backlog", n.Remote: "remote", n.Uplink: "uplink"}
	delete(settings, "")
	return settings
}

// Vet stops a starting server if another program reads one of the queues, before it has taken any of that program's reports.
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
		if err := qs.findStranger(queues...); err != nil {
			return err
		}
		if read(qs.Names.Lease) ||
			time.Since(start) > listLag { // A running server accounts for the readers, and guards them.
			break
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
	go qs.guard(session, watcher, s.Queue) // Not waited for: a call to the management API cannot be cut short.
	s.Tag = tag
	c, err = conn.Consume(s)
	return c, waiting, err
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

func (qs Queues) guard(session *broker.Session, watcher *broker.Conn, queue string) {
	for wait := handover; broker.Sleep(session.Taking, wait); wait = guardEvery {
		if consumers(watcher, queue) > 1 {
			if err := qs.findStranger(queue); err != nil {
				session.Stop(err)
			}
		}
	}
}

// findStranger follows a count from AMQP, which is prompt. The API's list lags, but it has names.
func (qs Queues) findStranger(queues ...string) error {
	listed, _ := qs.API.Consumers() // With no answer there is nobody to name yet.
	for _, c := range listed {
		if slices.Contains(queues, c.Queue.Name) && !strings.HasPrefix(c.Tag, tag) {
			return broker.Stop(
				fmt.Errorf(
					"another program is reading the queue %s (user %q, connection %q), and each would get only part of the reports; "+
						"stop that program, or give this server a queue of its own: set %s under [topic.names], then run \"metctl topology apply\"",
					c.Queue.Name,
					c.Channel.User,
					c.Channel.Connection,
					qs.settings()[c.Queue.Name],
				),
			)
		}
	}
	return nil
}
