package record

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// errOutdated says that nothing was written, since the records have changed after the writer read them.
var errOutdated = errors.New("the records were changed by another program")

// write makes a change over AMQP alone, if known is current. When it returns the result, that is durable.
// announce, if not nil, is called before anything is changed.
//
// The old marker goes first and the new one comes last. So after a crash at any step in between no copy passes as
// current, until a program has read the records through the API and marked them again.
func (s Store) write(ctx context.Context, known snapshot, e edit, announce func(change)) (snapshot, error) {
	c := e(known)
	result := known.apply(c)
	err := s.locked(ctx, func(conn *broker.Conn, _ string) error {
		current, err := s.isCurrent(conn, known)
		if err != nil {
			return err
		}
		if !current {
			return errOutdated
		}
		if result.revision == known.revision {
			return nil
		}
		if announce != nil {
			announce(c)
		}
		err = deleteExchange(conn, s.marker(known.revision))
		if err != nil {
			return err
		}
		err = conn.Do(func(ch *amqp.Channel) error { return s.rebind(ch, known, c) })
		if err != nil {
			return err
		}
		return declareExchange(conn, s.marker(result.revision))
	})
	if err != nil {
		return snapshot{}, fmt.Errorf("write the records on %s: %w", s.Exchange, err)
	}
	return result, nil
}

// rebind adds before it removes, so that a record is never absent while it is replaced.
func (s Store) rebind(ch *amqp.Channel, known snapshot, c change) error {
	for _, b := range c.Add {
		err := ch.ExchangeBind(s.Exchange, b.Key, s.Exchange, false, b.table())
		if err != nil {
			return fmt.Errorf("store %s: %w", b.Key, err)
		}
	}
	for _, id := range c.Remove {
		b := known.bindings[id]
		err := ch.ExchangeUnbind(s.Exchange, b.Key, s.Exchange, false, b.table())
		if err != nil {
			return fmt.Errorf("remove %s: %w", b.Key, err)
		}
	}
	return nil
}
