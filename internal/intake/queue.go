// Package intake is how a server takes reports from a queue: as its only
// reader, and through one set of checks.
package intake

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/broker"
	"github.com/metrelay/metrelay/internal/management"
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

// Queues opens the queues that a server must read alone: two readers would each get half of the reports.
type Queues struct {
	Endpoint broker.Endpoint
	API      *management.Client
	// Started is when the server started.
	Started time.Time
}

type queue struct {
	Queues
	name, setting string
	watcher       *broker.Conn
}

// Open starts consuming, and says how many messages were waiting. It stops the
// server if another program reads the queue, then or later in the session.
// setting is the key under [topic.names] that names the queue.
func (qs Queues) Open(session *broker.Session, setting string, s broker.Subscription) (c *broker.Consumer, waiting int, err error) {
	q := queue{Queues: qs, name: s.Queue, setting: setting}
	if q.watcher, err = session.Dial(q.Endpoint); err != nil {
		return nil, 0, err
	}
	if waiting, err = q.waitUntilUnread(session.Taking); err != nil {
		return nil, 0, err
	}
	conn, err := session.Dial(q.Endpoint)
	if err != nil {
		return nil, 0, err
	}
	go q.guard(session) // Not waited for: a call to the management API cannot be cut short.
	s.Tag = tag
	c, err = conn.Consume(s)
	return c, waiting, err
}

// waitUntilUnread looks for a stranger only in a server that has just started. Later, reports come first.
func (q queue) waitUntilUnread(ctx context.Context) (waiting int, err error) {
	for start := time.Now(); ; {
		state, err := q.watcher.Inspect(q.name)
		justStarted := time.Since(q.Started) < listLag
		if err != nil || state.Consumers == 0 || !justStarted && time.Since(start) > handover {
			return state.Messages, err
		}
		if justStarted {
			if err := q.findStranger(); err != nil {
				return 0, err
			}
		}
		if !broker.Sleep(ctx, handover/4) {
			return 0, ctx.Err()
		}
	}
}

func (q queue) guard(session *broker.Session) {
	for wait := handover; broker.Sleep(session.Taking, wait); wait = guardEvery {
		if state, _ := q.watcher.Inspect(q.name); state.Consumers > 1 { // A failure, the consumer meets too.
			if err := q.findStranger(); err != nil {
				session.Stop(err)
			}
		}
	}
}

// findStranger follows a count from AMQP, which is prompt. The API's list lags, but it has names.
func (q queue) findStranger() error {
	consumers, _ := q.API.Consumers() // With no answer there is nobody to name yet.
	for _, c := range consumers {
		if c.Queue.Name == q.name && !strings.HasPrefix(c.Tag, tag) {
			return broker.Stop(fmt.Errorf("another program is reading the queue %s (user %q, connection %q), and each would get only part of the reports; "+
				"stop that program, or give this server a queue of its own: set %s under [topic.names], then run \"metctl topology apply\"",
				q.name, c.Channel.User, c.Channel.Connection, q.setting))
		}
	}
	return nil
}
