package broker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// A channel is the confirm window of a [Publisher].
type channel struct {
	conn *Conn
	ch   *amqp.Channel
	life context.Context
	end  context.CancelCauseFunc

	opened  time.Time
	refused atomic.Bool

	mu      sync.Mutex // orders pending as the channel numbers its publishes
	pending chan *Confirm
	last    *Confirm

	returns  chan amqp.Return
	returned []amqp.Return
}

func (c *Conn) openChannel(window int) (*channel, error) {
	ch, err := c.Channel()
	if err != nil {
		return nil, err
	}
	if err := ch.Confirm(false); err != nil {
		return nil, err
	}
	p := &channel{conn: c, ch: ch, opened: time.Now(), pending: make(chan *Confirm, window)}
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

// retire closes the channel once all that was published on it has its outcome. No publish may follow.
func (p *channel) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last != nil {
		<-p.last.done
	}
	_ = p.ch.Close()
}

func (p *channel) publish(msgs []Message) []*Confirm {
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
		p.last = c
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

func (p *channel) write(c *Confirm) (err error) {
	if p.life.Err() != nil {
		return context.Cause(p.life)
	}
	if len(c.msg.Key) > envelope.MaxName { // The library would close the connection.
		return fmt.Errorf("the routing key has %d bytes, over the limit of %d: %w",
			len(c.msg.Key), envelope.MaxName, ErrUnroutable)
	}
	c.deferred, err = p.ch.PublishWithDeferredConfirm(c.msg.Exchange, c.msg.Key, true, false, c.msg.Publishing)
	if err != nil && p.ch.IsClosed() {
		return p.cause()
	}
	return err
}

// cause returns why the channel closed, which the library announces a moment after it fails its calls.
func (p *channel) cause() error {
	<-p.life.Done()
	return context.Cause(p.life)
}
