package broker

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	// ErrUnroutable means that the broker took a message but had no queue for it.
	ErrUnroutable = errors.New("no queue is bound for it")
	// ErrRefused means that a queue did not take a message, as a full one does not.
	ErrRefused = errors.New("a queue refused it")
	// ErrUnconfirmed ends a connection on which a message was neither confirmed nor refused.
	ErrUnconfirmed = errors.New("confirmed nothing")
)

const (
	// confirmWait is how long a confirm may lag behind its message's last byte.
	confirmWait = 20 * time.Second
	// slowestLink, in bytes a second, allows for the bytes that wait in buffers on the way.
	slowestLink = 2000
)

// A Confirm is the outcome of one publish. It always resolves.
type Confirm struct {
	msg      Message
	deferred *amqp.DeferredConfirmation
	done     chan struct{}
	err      error
}

// Wait returns nil once the message is routed and stored. [ErrUnroutable] and
// [ErrRefused] concern this message alone. After any other error the publisher
// is dead, and the message may or may not have arrived.
func (c *Confirm) Wait() error {
	<-c.done
	return c.err
}

// WaitAll waits for confirms in turn, and returns the first error.
func WaitAll(confirms []*Confirm) error {
	for _, c := range confirms {
		if err := c.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Confirm) resolve(err error) {
	c.err, c.msg = err, Message{}
	close(c.done)
}

func (p *channel) settle() {
	timer := time.NewTimer(confirmWait)
	for c := range p.pending {
		p.await(c, timer)
		returned := p.wasReturned(&c.msg)
		switch {
		case c.deferred.Acked() && !returned:
			c.resolve(nil)
		case c.deferred.Acked():
			c.resolve(fmt.Errorf("%s: %w", c.msg.describe(), ErrUnroutable))
		case p.life.Err() != nil || p.ch.IsClosed(): // The library shows a closed channel as a nack.
			c.resolve(p.cause())
		default:
			p.refused.Store(true)
			c.resolve(fmt.Errorf("%s: %w", c.msg.describe(), ErrRefused))
		}
	}
}

func (m *Message) describe() string {
	if m.Exchange == "" {
		return "a message for the queue " + m.Key
	}
	return fmt.Sprintf("a message for the exchange %s under the key %s", m.Exchange, m.Key)
}

// await ends the connection if the oldest message makes no progress. An alarm
// is no stall: the broker will read on, and a new connection would only send repeats.
func (p *channel) await(c *Confirm, timer *time.Timer) {
	patience := confirmWait + time.Duration(len(c.msg.Body)/slowestLink)*time.Second
	for !c.deferred.Acked() {
		slowed, blocked := p.conn.sock.slowed.Load(), p.conn.Blocked()
		timer.Reset(patience)
		select {
		case <-c.deferred.Done():
			return
		case <-p.life.Done():
			return
		case <-timer.C:
			if !blocked && !p.conn.Blocked() && slowed == p.conn.sock.slowed.Load() {
				p.conn.end(fmt.Errorf("the broker at %s %w for %s", p.conn.Address, ErrUnconfirmed, patience))
			}
		}
	}
}

// wasReturned relies on returns coming in the order of their publishes, each before its confirm.
func (p *channel) wasReturned(msg *Message) bool {
	for len(p.returns) > 0 {
		p.returned = append(p.returned, <-p.returns)
	}
	if len(p.returned) == 0 {
		return false
	}
	r := &p.returned[0]
	if r.MessageId != msg.MessageId || r.Exchange != msg.Exchange || r.RoutingKey != msg.Key ||
		!bytes.Equal(r.Body, msg.Body) {
		return false
	}
	p.returned[0], p.returned = amqp.Return{}, p.returned[1:]
	return true
}
