package record

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	noticeWindow = 64
	// answerWait is longer than the broker takes to drop a frozen server.
	answerWait = 15 * time.Second
)

// Announce tells the running servers that records have changed, and returns
// how many there are once each has read them.
func (s Store) Announce(ctx context.Context, endpoint broker.Endpoint) (servers int, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	answers, err := listen(ctx, endpoint, "")
	if err != nil {
		return 0, err
	}
	defer answers.Close()
	expected, err := s.listeners()
	if err != nil || expected == 0 {
		return 0, err
	}
	err = endpoint.Send(ctx, broker.Message{Exchange: s.Control, Publishing: amqp.Publishing{ReplyTo: answers.queue}})
	for err == nil && servers < expected {
		var got []*amqp.Delivery
		got, err = answers.Next(ctx, noticeWindow)
		servers += len(got)
	}
	if err == nil {
		return servers, nil
	}
	if left, listErr := s.listeners(); listErr == nil && left <= servers { // The silent ones have stopped meanwhile.
		return servers, nil
	}
	return servers, fmt.Errorf("the change is stored, but only %d of %d running servers answered; "+
		"the others read it within %s: %w", servers, expected, reloadEvery, err)
}

func (s Store) listeners() (int, error) {
	bindings, err := s.API.ListExchangeBindingsWithSource(s.API.VHost, s.Control)
	return len(bindings), s.API.Explain("find the running servers", err)
}

type listener struct {
	*broker.Consumer
	queue string
}

// listen consumes a queue that lasts as long as its connection, bound to exchange unless that is "".
func listen(ctx context.Context, endpoint broker.Endpoint, exchange string) (l listener, err error) {
	conn, err := endpoint.Dial(ctx)
	if err != nil {
		return l, err
	}
	err = conn.Do(func(ch *amqp.Channel) error {
		q, err := ch.QueueDeclare("", false, true, true, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic})
		if l.queue = q.Name; err != nil || exchange == "" {
			return err
		}
		return ch.QueueBind(q.Name, "", exchange, false, nil)
	})
	if err == nil {
		l.Consumer, err = conn.Consume(broker.Subscription{Queue: l.queue, Prefetch: noticeWindow, Fixed: true})
	}
	if err != nil {
		conn.Close()
	}
	if broker.IsNotFound(err) {
		err = fmt.Errorf("the exchange %s is missing; \"metctl topology apply\" creates it: %w", exchange, err)
	}
	return l, err
}

// forward passes on deliveries until ctx ends or the connection fails.
func (l listener) forward(ctx context.Context, to chan<- *amqp.Delivery) error {
	for {
		got, err := l.Next(ctx, 1)
		if err != nil {
			return err
		}
		select {
		case to <- got[0]:
		case <-ctx.Done():
			return ctx.Err()
		}
		err = l.Ack(got...)
		if err != nil {
			return err
		}
	}
}
