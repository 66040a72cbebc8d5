// Package store puts messages into a server's own queues: quarantine, the overflows and the journal.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/topology"
)

const (
	firstWait   = 20 * time.Millisecond
	longestWait = time.Second
	// missingNotice is how long the alarm stands for a queue that had to be made again.
	missingNotice = 24 * time.Hour
)

// A Store is one connection's way to the queues of one topic.
type Store struct {
	Client broker.Client
	Names  topology.Names
	Alarms *alarm.Set
	Log    zerolog.Logger
}

// Put returns nil once each message is stored in the queue that its key names. It makes a queue that is missing, and
// waits for one that refuses. Only the refused messages are sent again, so neither case causes a repeat.
func (s Store) Put(ctx context.Context, msgs ...broker.Message) error {
	refusing := alarm.Group{Set: s.Alarms}
	defer refusing.Show(nil)
	for wait := firstWait; ; wait = min(2*wait, longestWait) {
		left, missing, err := s.try(msgs)
		if err != nil || len(left) == 0 {
			return err
		}
		for _, queue := range missing {
			if err := s.declare(queue); err != nil {
				return err
			}
		}
		if wait == longestWait { // A shorter refusal is that of a queue that chooses a new leader.
			queue := left[0].Key
			refusing.Show(map[[2]string]string{
				{"queue", queue + " refuses"}: queue + " takes nothing, and holds up reports: see whether it is full",
			})
		}
		if !broker.Sleep(ctx, wait) {
			return ctx.Err()
		}
		msgs = left
	}
}

// try returns the messages that were not stored, and those of their queues that are missing.
func (s Store) try(msgs []broker.Message) (left []broker.Message, missing []string, _ error) {
	for i, outcome := range s.Client.Publish(msgs...) {
		err := outcome.Wait()
		switch queue := msgs[i].Key; {
		case err == nil:
			continue
		case errors.Is(err, broker.ErrRefused):
		case !errors.Is(err, broker.ErrUnroutable):
			return nil, nil, fmt.Errorf("put a message into %s: %w", queue, err)
		case !slices.Contains(missing, queue):
			missing = append(missing, queue)
		}
		left = append(left, msgs[i])
	}
	return left, missing, nil
}

func (s Store) declare(queue string) error {
	if err := s.Client.Declare(queue, s.Names.Arguments(queue)); err != nil {
		return fmt.Errorf("make a missing queue: %w", err)
	}
	if slices.Contains(s.Names.Own(), queue) { // A subscriber's overflow is missing until it is needed.
		s.Alarms.Raise("queue", queue, fmt.Sprintf(
			"%s was missing at %s, and has been made again; whatever it held when it was deleted is lost",
			queue, time.Now().UTC().Format(time.RFC3339)))
		time.AfterFunc(missingNotice, func() { s.Alarms.Clear("queue", queue) })
	}
	return nil
}
