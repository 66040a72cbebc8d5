package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// closeWait bounds the closing handshake, which a blocked or frozen broker never answers.
const closeWait = 2 * time.Second

var errClosed = errors.New("the connection to the broker was closed")

// A Conn is one AMQP connection. An alarm in the broker stops it reading from
// a connection that publishes, so consumers have connections of their own.
type Conn struct {
	// Address is the host and port that answered.
	Address string

	amqp    *amqp.Connection
	sock    *socket
	end     context.CancelCauseFunc
	closed  chan struct{}
	blocked atomic.Bool
	// lowOnDisk is set if a disk alarm stood when the connection was blocked.
	lowOnDisk atomic.Bool
}

func newConn(connection *amqp.Connection, sock *socket, address string, end context.CancelCauseFunc) *Conn {
	c := &Conn{Address: address, amqp: connection, sock: sock, end: end, closed: make(chan struct{})}
	go c.watch(connection.NotifyClose(make(chan *amqp.Error, 1)), connection.NotifyBlocked(make(chan amqp.Blocking, 1)))
	return c
}

func (c *Conn) watch(lost <-chan *amqp.Error, blockings <-chan amqp.Blocking) {
	defer close(c.closed)
	for c.Err() == nil {
		select {
		case err := <-lost:
			c.end(fmt.Errorf("lost the connection to the broker at %s: %w", c.Address, closeReason(err)))
		case blocking := <-blockings:
			c.lowOnDisk.Store(blocking.Active && strings.Contains(blocking.Reason, "disk"))
			c.blocked.Store(blocking.Active)
		case <-c.Done():
		}
	}
	// The handshake makes sure that the last acks were read. The library would wait for it for ever.
	force := time.AfterFunc(closeWait, func() { _ = c.sock.Close() })
	defer force.Stop()
	_ = c.amqp.Close()
}

// closeReason reads a close notice, which is nil after an orderly close.
func closeReason(err *amqp.Error) error {
	if err == nil {
		return errClosed
	}
	return err
}

// Close ends the connection, and takes at most two seconds.
func (c *Conn) Close() {
	c.end(errClosed)
	<-c.closed
}

// Done is closed when the connection is lost or closed.
func (c *Conn) Done() <-chan struct{} { return c.sock.life.Done() }

// Err says why Done is closed, and is nil until then.
func (c *Conn) Err() error { return context.Cause(c.sock.life) }

// Wait returns when the connection ends, with the reason, or when ctx does, with nil.
func (c *Conn) Wait(ctx context.Context) error {
	select {
	case <-c.Done():
		return c.Err()
	case <-ctx.Done():
		return nil
	}
}

// Blocked reports whether the broker has stopped taking this connection's
// publishes, for lack of memory or disk.
func (c *Conn) Blocked() bool { return c.blocked.Load() }

// BlockedForDisk is Blocked, for a disk alarm. The broker gives its reason once, so this
// misses a disk alarm that began while a memory alarm was blocking the connection.
func (c *Conn) BlockedForDisk() bool { return c.lowOnDisk.Load() }

// LimitIncoming keeps what the broker has on the link for this connection to about so many bytes, by TCP's window.
func (c *Conn) LimitIncoming(bytes int) error { return c.sock.Conn.(*net.TCPConn).SetReadBuffer(bytes) }

// Channel opens a channel, for declarations and basic.get.
func (c *Conn) Channel() (*amqp.Channel, error) { return c.amqp.Channel() }

// Do runs f on a channel of its own, since the broker answers most refusals by closing it.
func (c *Conn) Do(f func(*amqp.Channel) error) error {
	ch, err := c.Channel()
	if err != nil {
		return err
	}
	defer func() { _ = ch.Close() }()
	return f(ch)
}

// Inspect counts a queue's ready messages and consumers.
func (c *Conn) Inspect(queue string) (q amqp.Queue, err error) {
	err = c.Do(func(ch *amqp.Channel) (err error) {
		q, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
		return err
	})
	return q, explainQueue(queue, err)
}

// IsNotFound reports whether the broker refused because a queue or an exchange does not exist.
func IsNotFound(err error) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal.Code == amqp.NotFound
}

func explainQueue(queue string, err error) error {
	switch {
	case err == nil:
		return nil
	case isNoQueue(err):
		return fmt.Errorf("%s: %w; \"metctl topology apply\" creates it: %w", queue, ErrNoQueue, err)
	case IsNotFound(err):
		return fmt.Errorf("the queue %s is missing or down: %w", queue, err)
	default:
		return fmt.Errorf("the queue %s: %w", queue, err)
	}
}
