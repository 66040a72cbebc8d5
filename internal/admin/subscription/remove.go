package subscription

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/centre/downlink"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/replay"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// Unsubscribe removes a subscription, and its queue if that was made for it. If reports would be lost, it first asks
// confirm, giving it the loss in words, and stops at its error.
func (o Office) Unsubscribe(ctx context.Context, name string, confirm func(loss string) error) (Outcome, error) {
	list, err := o.List(ctx)
	if err != nil {
		return Outcome{}, err
	}
	i := slices.IndexFunc(list, func(s Status) bool { return s.Name == name })
	if i < 0 {
		return Outcome{}, fmt.Errorf("there is no subscription %q in the topic %s; metctl subscriptions lists them",
			name, o.Names.Topic)
	}
	outcome := Outcome{Subscription: list[i].Subscription, Notes: []string{}}
	conn, err := o.Endpoint.Dial(ctx)
	if err != nil {
		return outcome, err
	}
	defer conn.Close()
	loss := o.loss(conn, list[i])
	if loss != "" {
		if err := confirm(loss); err != nil {
			return outcome, err
		}
	}
	// The record goes first, since the servers put back the binding of a recorded subscription.
	if err := o.Store.Delete(topology.SubscriptionKind, name); err != nil {
		return outcome, err
	}
	outcome.Servers, err = o.Store.Announce(ctx, o.Endpoint)
	if err != nil {
		return outcome, err
	}
	// The servers write these for as long as they know the subscription.
	for _, kind := range []string{
		downlink.WishesKind, downlink.LargeWishesKind, overflow.BehindKind, overflow.SkippedKind, overflow.GapKind,
		replay.StartedKind, replay.StartingKind, replay.PositionKind,
	} {
		if err := o.Store.Delete(kind, name); err != nil {
			return outcome, err
		}
	}
	if _, err := o.Store.Announce(ctx, o.Endpoint); err != nil {
		return outcome, err
	}
	return outcome, o.dismantle(conn, &outcome, loss != "")
}

// ForgetSkipped ends the alarms for the reports that a subscriber lacks, and says which of them it skipped.
func (o Office) ForgetSkipped(ctx context.Context, name string) (overflow.Skipped, error) {
	all, err := record.Load[overflow.Skipped](o.Store, overflow.SkippedKind)
	gaps, gapsErr := record.Load[string](o.Store, overflow.GapKind)
	skipped, found := all[name]
	if err = cmp.Or(err, gapsErr); err == nil && !found && gaps[name] == "" {
		err = fmt.Errorf("no subscription %q has skipped reports; metctl subscriptions shows those that have", name)
	}
	if err == nil {
		err = errors.Join(o.Store.Delete(overflow.SkippedKind, name), o.Store.Delete(overflow.GapKind, name))
	}
	if err == nil {
		_, err = o.Store.Announce(ctx, o.Endpoint)
	}
	return skipped, err
}

func (o Office) loss(conn *broker.Conn, s Status) string {
	var parts []string
	if o.Names.Owns(s.Subscription) && s.QueueDown {
		parts = append(parts, s.Queue+" is down, and may hold reports")
	}
	if o.Names.Owns(s.Subscription) && s.Waiting > 0 {
		parts = append(parts, fmt.Sprintf("%s still holds %d messages", s.Queue, s.Waiting))
	}
	if o.Names.Owns(s.Subscription) && s.Consumers > 0 {
		parts = append(parts, s.Queue+" has a consumer, which may hold reports that it has not acknowledged")
	}
	if !s.BehindSince.IsZero() {
		parts = append(parts, fmt.Sprintf("%s is still owed reports since %s",
			s.Name, s.BehindSince.Format(time.RFC3339)))
	} else if slices.ContainsFunc(o.Names.Overflow(s.Name), func(queue string) bool {
		q, err := conn.Inspect(queue)
		return q.Messages > 0 || err != nil && !errors.Is(err, broker.ErrNoQueue)
	}) {
		parts = append(parts, s.Name+" is still owed reports")
	}
	return strings.Join(parts, ", and ")
}

func (o Office) dismantle(conn *broker.Conn, outcome *Outcome, confirmed bool) error {
	s, api := outcome.Subscription, o.Store.API
	err := conn.Do(func(ch *amqp.Channel) (err error) {
		for _, queue := range o.Names.Overflow(s.Name) {
			if _, err := ch.QueueDelete(queue, false, false, false); err != nil { // A missing one is no error.
				return err
			}
		}
		for _, way := range s.Ways() {
			if err == nil && way.Queue != "" {
				err = o.removeWay(conn, ch, way, outcome, confirmed)
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s gets no more reports, but its queue or exchange is left: %w", s.Name, err)
	}
	for _, way := range s.Ways() {
		err = management.Done(api.DeletePolicy(api.VHost, o.Names.SubscriptionPolicy(way.Name)))
		if err != nil && !management.IsNotFound(err) {
			return api.Explain("remove the policy of "+s.Name, err)
		}
	}
	return nil
}

// removeWay deletes the exchange that feeds a queue, and the queue if it was made for the subscription.
func (o Office) removeWay(
	conn *broker.Conn, ch *amqp.Channel, s topology.Subscription, outcome *Outcome, confirmed bool,
) error {
	if err := ch.ExchangeDelete(o.Names.OutTo(s.Name), false, false); err != nil || !o.Names.Owns(s) {
		return err
	}
	q, err := conn.Inspect(s.Queue)
	if err != nil && !errors.Is(err, broker.ErrNoQueue) {
		return err
	}
	if q.Messages > 0 && !confirmed {
		outcome.note("%s is kept, since it holds %d messages", s.Queue, q.Messages)
		return nil
	}
	_, err = ch.QueueDelete(s.Queue, false, false, false)
	return err
}
