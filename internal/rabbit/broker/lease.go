package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
)

const (
	// renewEvery is how often the leader returns its token to the queue.
	renewEvery = time.Second
	// renewWait is how long the token may take to come back. It leaves room for the queue to elect a new leader.
	renewWait = 5 * time.Second
	// replaceEvery keeps a token's deliveries below 20, where RabbitMQ 4 discards it unless a policy says otherwise.
	// Each new token also checks that the broker takes messages.
	replaceEvery = 3 * renewEvery
	// tokenPrefetch leaves room for new tokens beside the one that is held.
	tokenPrefetch = 64
)

var errBlocked = errors.New("the broker takes no messages, for lack of memory or disk")

// A Candidate is a process's part in a lease.
type Candidate struct {
	// Waiting is called once the process is in line.
	Waiting func()
	// Checked is then called every few seconds: with nil if the queue's majority has taken a token, which means that
	// this process or another leads, and else with the reason if one is known.
	Checked func(error)
	// Work runs under the lease. Its context ends when the lease is lost, and the lease is kept until it returns.
	Work func(context.Context) error
}

// Lead waits until this process is the one active consumer of a lease queue,
// and then runs the candidate's work.
//
// The broker announces no promotion, so the queue always holds a token, and its
// delivery is the sign. When the leader's connection ends or falls silent, the
// broker hands the token to a standby.
//
// The broker announces no demotion either: a node that is cut off from its
// cluster keeps its connections. So the leader keeps returning the token, which
// comes back only through the queue's majority and only to the active consumer.
// Returning is no publish, so it works during an alarm.
func (e Endpoint) Lead(ctx context.Context, queue string, c Candidate) error {
	held, release := Grace(ctx, time.Minute)
	defer release()
	conn, err := e.Dial(held)
	if err != nil {
		return err
	}
	defer conn.Close()
	l, err := joinLease(conn, queue)
	if err != nil {
		return err
	}
	supplying, stopSupply := context.WithCancel(held)
	defer stopSupply()
	go e.supplyTokens(supplying, queue, c.Checked)

	c.Waiting()
	if err := l.await(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	ctx, finished := context.WithCancel(ctx)
	group.Go(func() error {
		defer finished()
		return c.Work(ctx)
	})
	group.Go(func() error {
		defer stopSupply()
		return l.renew(ctx)
	})
	return group.Wait()
}

// A lease is one process's consumer of a lease queue.
type lease struct {
	conn   *Conn
	queue  string
	tokens <-chan amqp.Delivery
	// token is the one that is held, or nil while it is on its way back.
	token *amqp.Delivery
}

func joinLease(conn *Conn, queue string) (*lease, error) {
	ch, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	if err := ch.Qos(tokenPrefetch, 0, false); err != nil {
		return nil, err
	}
	tokens, err := ch.Consume(queue, TagPrefix+uuid.NewString(), false, false, false, false, nil)
	if err != nil {
		return nil, explainQueue(queue, err)
	}
	return &lease{conn: conn, queue: queue, tokens: tokens}, nil
}

// await returns nil once the lease is this process's.
func (l *lease) await(ctx context.Context) error {
	select {
	case token, open := <-l.tokens:
		if !open {
			return l.ended()
		}
		return l.keep(&token)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// renew keeps the lease until ctx ends, and returns an error as soon as it is lost.
func (l *lease) renew(ctx context.Context) error {
	// The wait counts from the return of the token, so a pause of this process alone does not use it up.
	timer := time.NewTimer(renewEvery)
	defer timer.Stop()
	for {
		var err error
		select {
		case token, open := <-l.tokens:
			if !open {
				return l.ended()
			}
			if l.token == nil {
				timer.Reset(renewEvery)
			}
			err = l.keep(&token)
		case <-timer.C:
			if l.token == nil {
				return l.expired()
			}
			err = l.token.Nack(false, true)
			l.token = nil
			timer.Reset(renewWait)
		case <-ctx.Done():
			return nil
		}
		if err != nil {
			return l.ended()
		}
	}
}

// keep holds one token, a new one for choice. It removes a token only while it holds another.
func (l *lease) keep(token *amqp.Delivery) error {
	if l.token == nil {
		l.token = token
		return nil
	}
	spare := token
	if !token.Redelivered {
		spare, l.token = l.token, token
	}
	return spare.Ack(false)
}

func (l *lease) ended() error {
	if err := l.conn.Err(); err != nil {
		return err
	}
	return fmt.Errorf("the broker at %s stopped delivering from the lease queue %s", l.conn.Address, l.queue)
}

func (l *lease) expired() error {
	return fmt.Errorf("the lease has expired, as %s did not answer through %s for %s: look for a node that is down "+
		"or cut off", l.queue, l.conn.Address, renewWait)
}

// supplyTokens publishes a token now and then, until ctx ends. A standby does so too, in case the last was lost.
// It has a connection of its own, which an alarm blocks.
func (e Endpoint) supplyTokens(ctx context.Context, queue string, checked func(error)) {
	token := Message{Key: queue, Publishing: amqp.Publishing{DeliveryMode: amqp.Persistent}}
	// The lease's consumer meets the same failures, and reports them.
	_ = Retry(ctx, zerolog.Nop(), func(ctx context.Context) error {
		conn, err := e.Dial(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		publisher, err := conn.Publisher(1)
		if err != nil {
			return err
		}
		for {
			slow := time.AfterFunc(renewEvery, func() {
				if conn.Blocked() {
					checked(errBlocked)
				}
			})
			err := publisher.Send(token)
			if slow.Stop(); err != nil {
				return err
			}
			checked(nil)
			select {
			case <-time.After(replaceEvery):
			case <-conn.Done():
				return conn.Err()
			}
		}
	})
}

// Send publishes messages over a connection of their own, and waits for their confirms.
func (e Endpoint) Send(ctx context.Context, msgs ...Message) error {
	conn, err := e.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	publisher, err := conn.Publisher(min(len(msgs), 1000))
	if err != nil {
		return err
	}
	return WaitAll(publisher.Publish(msgs...))
}
