package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/program/answer"
)

const (
	quarantineShown = 200
	// Listing takes the messages out of the queue for a moment, where metctl would miss them, so a list is kept while
	// their count stands.
	quarantineKept = time.Minute
)

var errEnough = errors.New("enough items")

// Quarantine is the first of the messages in quarantine.
type Quarantine struct {
	Count int               `json:"count"`
	Items []quarantine.Item `json:"items"`
}

type quarantineList struct {
	mu   sync.Mutex
	last Quarantine
	// messages is how many the queue held then. In a province most items have two.
	messages int
	read     time.Time
}

func (t *Topic) visitQuarantine(ctx context.Context, decide func(*quarantine.Item) (quarantine.Verdict, error)) error {
	held := quarantine.Quarantine{
		Queue: t.Names.Quarantine,
		From:  t.Names.Intake,
	}
	return held.Visit(ctx, t.Ledger.Journal.Endpoint, decide)
}

// Quarantine lists what is in quarantine.
func (t *Topic) Quarantine(ctx context.Context) (Quarantine, error) {
	list := &t.quarantine
	list.mu.Lock()
	defer list.mu.Unlock()
	conn, err := t.Ledger.Journal.Endpoint.Dial(ctx)
	if err != nil {
		return Quarantine{}, err
	}
	defer conn.Close()
	queue, err := conn.Inspect(t.Names.Quarantine)
	if err != nil || queue.Messages == list.messages && time.Since(list.read) < quarantineKept {
		return list.last, err
	}
	found := Quarantine{Count: queue.Messages, Items: []quarantine.Item{}}
	err = t.visitQuarantine(ctx, func(item *quarantine.Item) (quarantine.Verdict, error) {
		item.Message.Body = nil
		if found.Items = append(found.Items, *item); len(found.Items) == quarantineShown {
			return quarantine.Keep, errEnough
		}
		return quarantine.Keep, nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return found, err
	}
	if err == nil {
		found.Count = len(found.Items)
	}
	list.last, list.messages, list.read = found, queue.Messages, time.Now()
	return found, nil
}

// Retry returns a quarantined message to the queue that it was taken from.
func (t *Topic) Retry(ctx context.Context, id string) error {
	t.quarantine.mu.Lock()
	defer t.quarantine.mu.Unlock()
	t.quarantine.read = time.Time{}
	result := answer.NotFound(fmt.Errorf("nothing in quarantine has the id %q", id))
	err := t.visitQuarantine(ctx, func(item *quarantine.Item) (quarantine.Verdict, error) {
		if item.ID != id {
			return quarantine.Keep, nil
		}
		result = nil
		return quarantine.Retry, nil
	})
	return cmp.Or(err, result)
}
