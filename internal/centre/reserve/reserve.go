// Package reserve keeps some of the broker's disk filled, to give it back in a disk alarm.
//
// An alarm blocks every publish, and a server empties its queues by publishing. So without
// room from elsewhere, an alarm that a backlog has caused would never end.
package reserve

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// parts lets a second alarm be met before the reserve is filled again.
	parts = 2
	// probeEvery is how often the broker is tried for an alarm.
	probeEvery = time.Second
	// redialAfter is how long a connection that is blocked for memory is kept. It would not hear of a disk alarm.
	redialAfter = 30 * time.Second
	// clearWait is the time that an alarm gets to end. In one, the broker looks at its disk every 10 s.
	clearWait = 25 * time.Second
)

// A Reserve is streams of random bytes. They take no memory, and a deleted one is gone from every node at once.
type Reserve struct {
	Endpoint broker.Endpoint
	// Nodes tells how much room there is to fill the reserve. Spending it needs only AMQP.
	Nodes func() ([]rabbithole.NodeInfo, error)
	Topic string
	// Size is that of all parts together. With 0, an earlier reserve is deleted.
	Size int64
	// FillAfter puts off the filling, so that a server that has just become active serves its backlog first.
	FillAfter time.Duration
	Alarms    *alarm.Set
	Log       zerolog.Logger
}

func (r Reserve) streams() []string {
	names := make([]string, parts)
	for i := range names {
		names[i] = fmt.Sprintf("S.%s.RESERVE.%d", r.Topic, i+1)
	}
	return names
}

// Run keeps the reserve until ctx ends. Only the active server runs it.
func (r Reserve) Run(ctx context.Context) error {
	if r.Size == 0 {
		return broker.Retry(ctx, r.Log, r.remove)
	}
	defer r.clearAlarm()
	return broker.Retry(ctx, r.Log, func(ctx context.Context) error {
		for {
			if err := r.fillUntilDiskAlarm(ctx); err != nil {
				return err
			}
			if err := r.spend(ctx); err != nil {
				return err
			}
			if !broker.Sleep(ctx, clearWait) {
				return nil
			}
		}
	})
}

func (r Reserve) fillUntilDiskAlarm(ctx context.Context) error {
	var filling sync.WaitGroup
	defer filling.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	filling.Go(func() {
		if broker.Sleep(ctx, r.FillAfter) {
			_ = broker.Retry(ctx, r.Log, r.keepFilled) // None of its errors is final.
		}
	})
	for {
		found, err := r.probe(ctx)
		if found || err != nil {
			return err
		}
	}
}

// probe returns true in a disk alarm, and false after a long memory alarm.
// The broker tells of an alarm only to a connection that publishes, so it sends empty messages to no queue.
func (r Reserve) probe(ctx context.Context) (diskAlarm bool, err error) {
	conn, err := r.Endpoint.Dial(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return false, err
	}
	for open := time.Now(); time.Since(open) < redialAfter; {
		if !conn.Blocked() {
			open = time.Now()
			err = ch.Publish("", "", false, false, amqp.Publishing{})
		}
		if err != nil {
			return false, err
		}
		if !broker.Sleep(ctx, probeEvery) {
			return false, ctx.Err()
		}
		if conn.BlockedForDisk() {
			return true, nil
		}
		err = conn.Err()
	}
	return false, nil
}

// spend deletes one part, over a connection that has not published and so is not blocked.
func (r Reserve) spend(ctx context.Context) error {
	conn, err := r.Endpoint.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, stream := range r.streams() {
		_, err := conn.Inspect(stream)
		if errors.Is(err, broker.ErrNoQueue) {
			continue
		}
		if err != nil {
			return err
		}
		r.raiseAlarm("the broker had a disk alarm, so %s was deleted to let its queues drain. "+
			"It is filled again when there is room: start any stopped consumer, or free some space", stream)
		return deleteStream(conn, stream)
	}
	r.raiseAlarm("the broker has a disk alarm, and no reserve is left to end it: " +
		"start any stopped consumer, or free some space")
	return nil
}

func (r Reserve) remove(ctx context.Context) error {
	conn, err := r.Endpoint.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, stream := range r.streams() {
		_, err := conn.Inspect(stream)
		if err == nil {
			err = deleteStream(conn, stream)
		}
		if err != nil && !errors.Is(err, broker.ErrNoQueue) {
			return err
		}
	}
	return nil
}

func deleteStream(conn *broker.Conn, stream string) error {
	return conn.Do(func(ch *amqp.Channel) error {
		if _, err := ch.QueueDelete(stream, false, false, false); err != nil {
			return fmt.Errorf("delete the stream %s: %w", stream, err)
		}
		return nil
	})
}

func (r Reserve) raiseAlarm(format string, args ...any) {
	r.Alarms.Raise("reserve", r.Topic, fmt.Sprintf(format, args...))
}

func (r Reserve) clearAlarm() { r.Alarms.Clear("reserve", r.Topic) }
