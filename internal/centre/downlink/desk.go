package downlink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// A Desk takes the provinces' wishes at the national centre.
type Desk struct {
	Names    topology.Names
	Endpoint broker.Endpoint
	Records  *record.View
	Log      zerolog.Logger
}

// Run serves until ctx ends. It must hold the topic's lease.
func (d Desk) Run(ctx context.Context) error {
	return broker.Retry(ctx, d.Log, func(ctx context.Context) error {
		requests, err := d.Endpoint.Consume(ctx, broker.Subscription{Queue: d.Names.Wishes, Prefetch: 1})
		for err == nil {
			var got []*amqp.Delivery
			if got, err = requests.Next(ctx, 1); err == nil {
				err = d.serve(ctx, got[0])
			}
			if err == nil {
				err = requests.Ack(got...)
			}
		}
		return err
	})
}

// serve only logs a request that it must refuse: the province repeats it every few minutes.
func (d Desk) serve(ctx context.Context, message *amqp.Delivery) error {
	err := d.Records.Ready(ctx)
	if err != nil {
		return err
	}
	records := d.Records.Records()
	subscriptions, subscriptionsErr := record.Decode[topology.Subscription](records, topology.SubscriptionKind)
	stored, storedErr := record.Decode[[]string](records, WishesKind)
	if err := errors.Join(subscriptionsErr, storedErr); err != nil {
		return err
	}
	centre := strings.TrimPrefix(message.RoutingKey, keyPrefix) // The broker holds an account to its own key.
	grant := subscriptions[centre]
	filters, refusal := readRequest(message.Body, grant)
	if refusal != nil {
		d.Log.Warn().Msgf("refused the wishes of %q: %v", centre, refusal)
		return nil
	}
	if !slices.Equal(filters, stored[centre]) {
		if err := record.Save(d.Records, WishesKind, centre, filters); err != nil {
			return err
		}
		d.Log.Info().Msgf("%s now asks for other provinces' reports by %d filters", centre, len(filters))
	}
	answer, err := newMessage("", grant.Queue, Answer{Filters: filters, Allowed: grant.Filter})
	if err != nil {
		return err
	}
	err = d.Endpoint.Send(ctx, answer)
	if !errors.Is(err, broker.ErrUnroutable) && !errors.Is(err, broker.ErrRefused) {
		return err
	}
	return nil // One province's queue must not hold up the others' wishes.
}

func readRequest(body []byte, grant topology.Subscription) ([]string, error) {
	var r request
	switch err := json.Unmarshal(body, &r); {
	case !grant.Province:
		return nil, errors.New("nothing is granted to it; see metctl subscribe --province")
	case err != nil:
		return nil, err
	case r.Format != format:
		return nil, fmt.Errorf("they have format %d, and this version reads format %d: upgrade this program",
			r.Format, format)
	}
	filters := spell(parse(r.Filters))
	// Both ends must be able to store them.
	_, err := record.New(answerKind, grant.Name, Answer{Filters: filters, Allowed: grant.Filter})
	return filters, err
}

func newMessage[T any](exchange, key string, value T) (broker.Message, error) {
	body, err := json.Marshal(value)
	return broker.Message{
		Exchange:   exchange,
		Key:        key,
		Publishing: amqp.Publishing{Type: messageType, DeliveryMode: amqp.Persistent, Body: body},
	}, err
}
