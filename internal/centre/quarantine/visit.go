package quarantine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// An Item is a message in quarantine.
type Item struct {
	ID       string          `json:"id"`
	Time     time.Time       `json:"time,omitzero"`
	Reason   string          `json:"reason"`
	Queue    string          `json:"queue"` // where it was taken from, and where a retry puts it
	Exchange string          `json:"exchange"`
	Key      string          `json:"key"`
	Header   envelope.Header `json:"header"`
	Size     int             `json:"size"`

	Message amqp.Publishing `json:"-"`
}

// Verdict is what to do with an item.
type Verdict int

// The verdicts.
const (
	Keep Verdict = iota
	// Retry returns the item to its queue. If it is still malformed it comes back.
	Retry
	// Remove lets go of the item for good.
	Remove
)

// Visit shows decide each item that was in quarantine when it began. An item
// that names no queue, as one that the broker could not route, is given q.From.
func (q Quarantine) Visit(ctx context.Context, endpoint broker.Endpoint, decide func(*Item) (Verdict, error)) error {
	conn, err := endpoint.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close() // This puts back what was kept.
	state, err := conn.Inspect(q.Queue)
	if err != nil {
		return err
	}
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	publisher, err := conn.Publisher(1)
	if err != nil {
		return err
	}
	for range state.Messages {
		d, found, err := ch.Get(q.Queue, false)
		if err != nil || !found {
			return err
		}
		item := q.itemOf(&d)
		verdict, err := decide(item)
		if err == nil && verdict == Retry {
			err = publisher.Send(item.retry())
		}
		if err == nil && verdict != Keep {
			err = d.Ack(false)
		}
		if err != nil {
			return fmt.Errorf("%s stays in quarantine: %w", item.ID, err)
		}
	}
	return nil
}

func (q Quarantine) itemOf(d *amqp.Delivery) *Item {
	own := d.Exchange == "" // What came by the alternate exchange has only its sender's word for these headers.
	Restore(d)
	header := func(name string) string {
		if text, ok := d.Headers[name].(string); ok && own {
			return text
		}
		return ""
	}
	item := &Item{
		ID: header(idHeader), Reason: header(reasonHeader), Queue: cmp.Or(header(queueHeader), q.From),
		Exchange: d.Exchange, Key: d.RoutingKey, Header: headerOf(d), Size: len(d.Body), Message: copyOf(d),
	}
	item.Time, _ = time.Parse(time.RFC3339, header(timeHeader))
	if uuid.Validate(item.ID) != nil { // The ID names a file in an export.
		item.ID = uuid.NewSHA1(uuid.NameSpaceOID, append([]byte(d.RoutingKey+d.MessageId), d.Body...)).String()
		item.Reason = fmt.Sprintf("no queue was bound to %s for the key %s", d.Exchange, d.RoutingKey)
	}
	return item
}

func (i *Item) retry() broker.Message {
	msg := broker.Message{Key: i.Queue, Publishing: i.Message}
	msg.Headers[exchangeHeader], msg.Headers[keyHeader] = i.Exchange, i.Key
	return msg
}
