package record

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/management"
)

const (
	// writeWait bounds one write, with its wait for other writers.
	writeWait = time.Minute
	// batchSize is the most records written under one lock, which keeps a write well within holdLimit.
	batchSize = 200
)

// A Store is the records of one topic. It reads them through the management API, and writes them over AMQP.
type Store struct {
	API      *management.Client
	Endpoint broker.Endpoint
	// Exchange is the topic's state exchange, and Control its control exchange.
	Exchange, Control string
}

// List returns all records.
func (s Store) List() ([]Record, error) {
	listed, err := s.listBindings()
	if err != nil {
		return nil, err
	}
	return FromBindings(listed)
}

// Load returns the records of one kind, by name.
func Load[T any](s Store, kind string) (map[string]T, error) {
	records, err := s.List()
	if err != nil {
		return nil, err
	}
	return Decode[T](records, kind)
}

// A Writer is a [Store], or a server's [View] of one.
type Writer interface{ Put(...Record) error }

// Save stores one value, durably.
func Save[T any](s Writer, kind, name string, value T) error {
	r, err := New(kind, name, value)
	if err != nil {
		return err
	}
	return s.Put(r)
}

// Put adds or replaces records, durably. After an error each is either as it was or as given.
// Running servers see them within seconds, or once [Store.Announce] returns.
func (s Store) Put(records ...Record) error {
	var known snapshot
	for batch := range slices.Chunk(records, batchSize) {
		if known.revision != "" {
			time.Sleep(2 * lockPoll) // A program that waits for the lock gets its turn.
		}
		var err error
		known, err = s.update(known, putting(batch))
		if err != nil {
			return err
		}
	}
	return nil
}

// Delete removes records of one kind, if they exist.
func (s Store) Delete(kind string, names ...string) error {
	_, err := s.update(snapshot{}, deleting(kind, names))
	return err
}

// update writes, and reads the records first whenever known is not current.
func (s Store) update(known snapshot, e edit) (snapshot, error) {
	ctx, cancel := context.WithTimeout(context.Background(), writeWait)
	defer cancel()
	for {
		if known.revision != "" {
			result, err := s.write(ctx, known, e, nil)
			if !errors.Is(err, errOutdated) {
				return result, err
			}
		}
		var err error
		known, err = s.read(ctx)
		if err != nil {
			return snapshot{}, err
		}
	}
}
