package uplink

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// Probe logs in at the national broker and at its backup, and looks for a topic's exchange. It sends nothing.
func (s Settings) Probe(ctx context.Context, topic string) error {
	config, err := s.TLS.Client()
	if err != nil {
		return err
	}
	var errs []error
	for _, urls := range []settings.URLs{s.Broker, s.Backup} {
		if len(urls) > 0 {
			errs = append(errs, probe(ctx, broker.Endpoint{URLs: urls, TLS: config}, s.exchange(topic)))
		}
	}
	return errors.Join(errs...)
}

func probe(ctx context.Context, national broker.Endpoint, exchange string) error {
	conn, err := national.Dial(ctx)
	if err != nil {
		return fmt.Errorf("uplink: %w", err)
	}
	defer conn.Close()
	err = conn.Do(func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(exchange, amqp.ExchangeTopic, true, false, false, false, nil)
	})
	if broker.IsNotFound(err) {
		return fmt.Errorf(
			"the national broker %s has no exchange %s: where no national-ingest runs, set uplink.mode to plain",
			national.URLs,
			exchange,
		)
	}
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.AccessRefused {
		return nil // Some versions let only an account that may configure an exchange ask about it.
	}
	return err
}
