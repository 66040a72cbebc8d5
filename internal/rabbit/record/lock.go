package record

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// holdLimit is how long a writer may hold the lock. Then it closes its own connection.
	holdLimit = 15 * time.Second
	// abandonAfter is longer, so a lock that is held for this long has no living holder.
	abandonAfter = 20 * time.Second
	lockPoll     = 25 * time.Millisecond
)

// locked runs work while no other program changes the records or their marker.
//
// The lock is an exclusive queue, whose name work is given. It needs no publish, so an alarm does not block it. It
// ends with conn, so a writer that has lost the lock cannot write either.
func (s Store) locked(ctx context.Context, work func(conn *broker.Conn, lock string) error) error {
	conn, err := s.Endpoint.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	lock, err := s.lock(ctx, conn)
	if err != nil {
		return fmt.Errorf("lock the records on %s: %w", s.Exchange, err)
	}
	limit := time.AfterFunc(holdLimit, conn.Close)
	defer limit.Stop()
	return work(conn, lock)
}

// lock takes the first lock that is not abandoned. A cluster may keep the exclusive queue of a dead node until that
// node returns, and lets nobody delete it. An exchange of the same name then tells all writers to use the next.
func (s Store) lock(ctx context.Context, conn *broker.Conn) (string, error) {
	for n := 1; ; n++ {
		name := fmt.Sprintf("%s.LOCK.%d", s.Exchange, n)
		held, err := awaitLock(ctx, conn, name)
		if held || err != nil {
			return name, err
		}
	}
}

// awaitLock returns false if the lock is abandoned.
func awaitLock(ctx context.Context, conn *broker.Conn, name string) (bool, error) {
	for start := time.Now(); time.Since(start) < abandonAfter; {
		err := conn.Do(func(ch *amqp.Channel) error {
			classic := amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic}
			_, err := ch.QueueDeclare(name, false, false, true, false, classic)
			return err
		})
		held := err == nil
		if !held && !isTaken(err) {
			return false, err
		}
		abandoned, err := exchangeExists(conn, name)
		if abandoned || err != nil {
			return false, err
		}
		if held {
			return true, nil
		}
		if !broker.Sleep(ctx, lockPoll) {
			return false, ctx.Err()
		}
	}
	return false, declareExchange(conn, name)
}

// isTaken includes "not found", which is the answer for a queue that is being deleted or whose node is down.
func isTaken(err error) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && (refusal.Code == amqp.ResourceLocked || refusal.Code == amqp.NotFound)
}
