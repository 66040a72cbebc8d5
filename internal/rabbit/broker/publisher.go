package broker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A Message is a publishing and where it goes.
type Message struct {
	Exchange, Key string
	amqp.Publishing
}

// A channel that was refused is replaced once it is this old. The age doubles each time, since
// a queue may stay full for days, and logs every new channel.
const (
	firstRenewal   = 250 * time.Millisecond
	longestRenewal = time.Minute
)

// A Publisher pipelines mandatory publishes. It is safe for concurrent use.
//
// After a refusal it moves to a new channel. On RabbitMQ 3.10, a channel that first publishes to
// a quorum queue just after its leader has died is refused until that node returns.
type Publisher struct {
	current atomic.Pointer[channel]

	mu      sync.Mutex
	renewAt time.Duration
}

// Publisher opens a publisher that has at most about window messages unconfirmed.
func (c *Conn) Publisher(window int) (*Publisher, error) {
	first, err := c.openChannel(window)
	if err != nil {
		return nil, err
	}
	p := &Publisher{renewAt: firstRenewal}
	p.current.Store(first)
	return p, nil
}

// Close ends the publisher; what is unconfirmed fails.
func (p *Publisher) Close() { _ = p.current.Load().ch.Close() }

// Err says why the publisher is dead, and is nil while it lives.
func (p *Publisher) Err() error { return context.Cause(p.current.Load().life) }

// Send publishes one message and waits for its confirm.
func (p *Publisher) Send(msg Message) error { return p.Publish(msg)[0].Wait() }

// Publish writes messages in order and returns a confirm for each. It blocks
// while the window or the link is full.
func (p *Publisher) Publish(msgs ...Message) []*Confirm {
	p.mu.Lock()
	defer p.mu.Unlock()
	if old := p.current.Load(); old.refused.Load() && old.life.Err() == nil && time.Since(old.opened) > p.renewAt {
		// If the connection has failed, the old one says so.
		if fresh, err := old.conn.openChannel(cap(old.pending)); err == nil {
			p.current.Store(fresh)
			go old.retire()
		}
		p.renewAt = min(2*p.renewAt, longestRenewal)
	}
	return p.current.Load().publish(msgs)
}
