package broker

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"
)

// renewEvery is well under the 30 minutes for which the broker lets a delivery stay unacknowledged.
const renewEvery = 5 * time.Minute

// Lead waits until this process is the one active consumer of a lease queue,
// and then runs work. Its context ends when the lease is lost, and the lease is
// kept until it returns. waiting is called once this process is in line.
//
// The broker announces no promotion, so the queue always holds a token. The
// leader leaves the newest unacknowledged; when its connection ends or falls
// silent, the broker hands that token to a standby.
func (e Endpoint) Lead(ctx context.Context, queue string, waiting func(), work func(context.Context) error) error {
	held, release := Grace(ctx, time.Minute)
	defer release()
	tokens, err := e.Consume(held, Subscription{Queue: queue, Prefetch: 64})
	if err != nil {
		return err
	}
	defer tokens.Close()
	go e.addTokens(held, queue)

	waiting()
	first, err := tokens.Next(ctx, 1)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	ctx, finished := context.WithCancel(ctx)
	group.Go(func() error {
		defer finished()
		return work(ctx)
	})
	group.Go(func() error {
		for token := first; ctx.Err() == nil; {
			newer, err := tokens.Next(ctx, 1)
			if err == nil {
				token, err = newer, tokens.Ack(token...)
			}
			if err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func (e Endpoint) addTokens(ctx context.Context, queue string) {
	token := Message{Key: queue, Publishing: amqp.Publishing{DeliveryMode: amqp.Persistent}}
	for wait := time.Duration(0); Sleep(ctx, wait); {
		if wait = renewEvery; e.Send(ctx, token) != nil {
			wait = time.Second
		}
	}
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
