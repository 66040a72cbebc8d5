package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

var (
	// ErrUnroutable means that the broker took a message but had no queue for it.
	ErrUnroutable = errors.New("no queue is bound for it")
	// ErrRefused means that a queue did not take a message, as a full one does not.
	ErrRefused = errors.New("a queue refused it")
)

const (
	// confirmWait is how long a confirm may lag behind its message's last byte.
	confirmWait = 20 * time.Second
	// slowestLink, in bytes a second, allows for the bytes that wait in buffers on the way.
	slowestLink = 2000
)

// CopyHeader tells apart copies of one message that differ only in their BCC,
// which the broker strips from a message that it returns.
const CopyHeader = "x-metrelay-to"

// A Message is a publishing and where it goes.
type Message struct {
	Exchange, Key string
	amqp.Publishing
}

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

// A Publisher pipelines mandatory publishes on one channel. It is safe for concurrent use.
type Publisher struct {
	conn *Conn
	ch   *amqp.Channel
	life context.Context
	end  context.CancelCauseFunc

	mu      sync.Mutex // orders pending as the channel numbers its publishes
	pending chan *Confirm

	returns  chan amqp.Return
	returned []amqp.Return
}

// Publisher opens a publisher that has at most about window messages unconfirmed.
func (c *Conn) Publisher(window int) (*Publisher, error) {
	ch, err := c.Channel()
	if err != nil {
		return nil, err
	}
	if err := ch.Confirm(false); err != nil {
		return nil, err
	}
	p := &Publisher{conn: c, ch: ch, pending: make(chan *Confirm, window)}
	p.life, p.end = context.WithCancelCause(c.sock.life)
	// The library drops a return that finds the listener full, so there is room for all in flight.
	p.returns = ch.NotifyReturn(make(chan amqp.Return, window+2))
	closes := ch.NotifyClose(make(chan *amqp.Error, 1))
	go func() {
		p.end(fmt.Errorf("publish to the broker at %s: %w", c.Address, closeReason(<-closes)))
		p.mu.Lock()
		defer p.mu.Unlock()
		close(p.pending)
	}()
	go p.settle()
	return p, nil
}

// Close ends the publisher; what is unconfirmed fails.
func (p *Publisher) Close() { _ = p.ch.Close() }

// Err says why the publisher is dead, and is nil while it lives.
func (p *Publisher) Err() error { return context.Cause(p.life) }

// Send publishes one message and waits for its confirm.
func (p *Publisher) Send(msg Message) error { return p.Publish(msg)[0].Wait() }

// Publish writes messages in order and returns a confirm for each. It blocks
// while the window or the link is full.
func (p *Publisher) Publish(msgs ...Message) []*Confirm {
	confirms := make([]*Confirm, len(msgs))
	p.mu.Lock()
	defer p.mu.Unlock()
	sock := p.conn.sock
	sock.cork()
	defer sock.uncork()
	for i, msg := range msgs {
		c := &Confirm{msg: msg, done: make(chan struct{})}
		confirms[i] = c
		if err := p.write(c); err != nil {
			c.resolve(err)
			continue
		}
		select {
		case p.pending <- c:
		default: // No confirm can come for what is still corked.
			sock.uncork()
			p.pending <- c
			sock.cork()
		}
	}
	return confirms
}

func (p *Publisher) write(c *Confirm) (err error) {
	if p.life.Err() != nil {
		return context.Cause(p.life)
	}
	if len(c.msg.Key) > envelope.MaxName { // The library would close the connection.
		return fmt.Errorf("the routing key has %d bytes, over the limit of %d: %w", len(c.msg.Key), envelope.MaxName, ErrUnroutable)
	}
	c.deferred, err = p.ch.PublishWithDeferredConfirm(c.msg.Exchange, c.msg.Key, true, false, c.msg.Publishing)
	if err != nil && p.ch.IsClosed() {
		return p.cause()
	}
	return err
}

// cause returns why the channel closed, which the library announces a moment after it fails its calls.
func (p *Publisher) cause() error {
	<-p.life.Done()
	return context.Cause(p.life)
}

func (c *Confirm) resolve(err error) {
	c.err, c.msg = err, Message{}
	close(c.done)
}

func (p *Publisher) settle() {
	for c := range p.pending {
		p.await(c)
		returned := p.wasReturned(&c.msg)
		switch {
		case c.deferred.Acked() && !returned:
			c.resolve(nil)
		case c.deferred.Acked():
			c.resolve(fmt.Errorf("%s: %w", c.msg.describe(), ErrUnroutable))
		case p.life.Err() != nil || p.ch.IsClosed(): // The library shows a closed channel as a nack.
			c.resolve(p.cause())
		default:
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
func (p *Publisher) await(c *Confirm) {
	patience := confirmWait + time.Duration(len(c.msg.Body)/slowestLink)*time.Second
	for !c.deferred.Acked() {
		slowed, blocked := p.conn.sock.slowed.Load(), p.conn.Blocked()
		select {
		case <-c.deferred.Done():
			return
		case <-p.life.Done():
			return
		case <-time.After(patience):
			if !blocked && !p.conn.Blocked() && slowed == p.conn.sock.slowed.Load() {
				p.conn.end(fmt.Errorf("the broker at %s confirmed nothing for %s", p.conn.Address, patience))
			}
		}
	}
}

// wasReturned relies on returns coming in the order of their publishes, each before its confirm.
func (p *Publisher) wasReturned(msg *Message) bool {
	for len(p.returns) > 0 {
		p.returned = append(p.returned, <-p.returns)
	}
	if len(p.returned) == 0 {
		return false
	}
	r := &p.returned[0]
	returnedCopy, _ := r.Headers[CopyHeader].(string)
	sentCopy, _ := msg.Headers[CopyHeader].(string)
	if r.MessageId != msg.MessageId || returnedCopy != sentCopy || r.Exchange != msg.Exchange ||
		r.RoutingKey != msg.Key || !bytes.Equal(r.Body, msg.Body) {
		return false
	}
	p.returned[0], p.returned = amqp.Return{}, p.returned[1:]
	return true
}
