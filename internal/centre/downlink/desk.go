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
	subscriptions, err := record.Decode[topology.Subscription](d.Records.Records(), topology.SubscriptionKind)
	if err != nil {
		return err
	}
	centre := strings.TrimPrefix(message.RoutingKey, keyPrefix) // The broker holds an account to its own key.
	grant := subscriptions[centre]
	inForce, refusal := readRequest(message.Body, grant)
	if refusal != nil {
		d.Log.Warn().Msgf("refused the wishes of %q: %v", centre, refusal)
		return nil
	}
	err = errors.Join(d.keep(WishesKind, centre, inForce.Filters), d.keep(LargeWishesKind, centre, inForce.Large))
	if err != nil {
		return err
	}
	answer, err := newMessage("", grant.Queue, inForce)
	if err != nil {
		return err
	}
	err = d.Endpoint.Send(ctx, answer)
	if !errors.Is(err, broker.ErrUnroutable) && !errors.Is(err, broker.ErrRefused) {
		return err
	}
	return nil // One province's queue must not hold up the others' wishes.
}

func (d Desk) keep(kind, centre string, filters []string) error {
	stored, err := record.Decode[[]string](d.Records.Records(), kind)
	if err != nil || slices.Equal(filters, stored[centre]) {
		return err
	}
	d.Log.Info().Str("record", kind).
		Msgf("%s now asks for other provinces' reports by %d filters", centre, len(filters))
	return record.Save(d.Records, kind, centre, filters)
}

func readRequest(body []byte, grant topology.Subscription) (Answer, error) {
	var r request
	switch err := json.Unmarshal(body, &r); {
	case !grant.Province:
		return Answer{}, errors.New("nothing is granted to it; see metctl subscribe --province")
	case err != nil:
		return Answer{}, err
	case r.Format != format:
		return Answer{}, fmt.Errorf("they have format %d, and this version reads format %d: upgrade this program",
			r.Format, format)
	}
	answer := Answer{Filters: spell(parse(r.Filters)), Large: spell(parse(r.Large)), Allowed: grant.Filter}
	// Both ends must be able to store them.
	_, err := record.New(answerKind, grant.Name, answer)
	return answer, err
}

func newMessage[T any](exchange, key string, value T) (broker.Message, error) {
	body, err := json.Marshal(value)
	return broker.Message{
		Exchange:   exchange,
		Key:        key,
		Publishing: amqp.Publishing{Type: messageType, DeliveryMode: amqp.Persistent, Body: body},
	}, err
}
