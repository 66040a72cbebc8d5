package broker

import (
	"context"
	"fmt"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// CopyHeader tells apart copies of one message that differ only in their BCC,
// which the broker strips from a message that it returns.
const CopyHeader = "x-metrelay-to"

// A Message is a publishing and where it goes.
type Message struct {
	Exchange, Key string
	amqp.Publishing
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
