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
	// handover is longer than the broker takes to drop the connections of a server that froze.
	handover = 20 * time.Second
)

// A Queue is one that a server must read alone: two readers would each get half of the reports.
type Queue struct {
	Endpoint broker.Endpoint
	API      *management.Client
	Name     string
	// Setting is the key under [topic.names] that names the queue.
	Setting string
}

// Open starts consuming once a previous server has let go, and says how many
// messages were waiting. It stops the server if another program reads the
// queue, then or later in the session.
func (q Queue) Open(session *broker.Session, s broker.Subscription) (c *broker.Consumer, waiting int, err error) {
	watcher, err := session.Dial(q.Endpoint)
	if err != nil {
		return nil, 0, err
	}
	if waiting, err = q.waitUntilUnread(session.Taking, watcher); err != nil {
		return nil, 0, err
	}
	conn, err := session.Dial(q.Endpoint)
	if err != nil {
		return nil, 0, err
	}
	session.Go(func() error {
		session.Stop(q.guard(session.Taking, watcher))
		return nil
	})
	s.Queue, s.Tag = q.Name, tag
	c, err = conn.Consume(s)
	return c, waiting, err
}

func (q Queue) waitUntilUnread(ctx context.Context, watcher *broker.Conn) (waiting int, err error) {
	for start := time.Now(); time.Since(start) < handover; {
		state, err := watcher.Inspect(q.Name)
		if err != nil || state.Consumers == 0 {
			return state.Messages, err
		}
		if err := q.findStranger(); err != nil {
			return 0, err
		}
		if !broker.Sleep(ctx, 100*time.Millisecond) {
			return 0, ctx.Err()
		}
	}
	return 0, fmt.Errorf("something else still reads the queue %s; \"rabbitmqctl list_consumers\" shows what", q.Name)
}

// guard returns when another program starts to read the queue, or with nil when ctx ends.
func (q Queue) guard(ctx context.Context, watcher *broker.Conn) error {
	for broker.Sleep(ctx, guardEvery) {
		if state, _ := watcher.Inspect(q.Name); state.Consumers > 1 { // A failure, the consumer meets too.
			if err := q.findStranger(); err != nil {
				return err
			}
		}
	}
	return nil
}

// findStranger follows a count from AMQP, which is exact. The API's list lags, but it has names.
func (q Queue) findStranger() error {
	consumers, _ := q.API.ListConsumersIn(q.API.VHost) // With no answer there is nobody to name yet.
	for _, c := range consumers {
		if c.Queue.Name == q.Name && !strings.HasPrefix(c.ConsumerTag, tag) {
			return broker.Stop(fmt.Errorf("another program is reading the queue %s (user %q, connection %q), and each would get only part of the reports; "+
				"stop that program, or give this server a queue of its own: set %s under [topic.names], then run \"metctl topology apply\"",
				q.Name, c.ChannelDetails.User, c.ChannelDetails.ConnectionName, q.Setting))
		}
	}
	return nil
}
