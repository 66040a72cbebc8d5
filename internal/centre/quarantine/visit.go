package quarantine

import (
	"cmp"
	"context"
	"fmt"
	"strings"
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
	centre  string
	// givenUp says that a queue gave it up, which may be one that another program reads.
	givenUp bool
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
// that names no queue, as one that the broker could not route, is given q.From. The copies of one
// message are one item, and share its verdict.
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
	verdicts := map[string]Verdict{}
	for range state.Messages {
		d, found, err := ch.Get(q.Queue, false)
		if err != nil || !found {
			return err
		}
		item := q.itemOf(&d)
		verdict, decided := verdicts[item.ID]
		if !decided {
			verdict, err = decide(item)
			verdicts[item.ID] = verdict
		}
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
	if item := deadLetter(d); item != nil {
		return item
	}
	own := d.Exchange == "" // What came by the alternate exchange has only its sender's word for these headers.
	centre := Restore(d)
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
	item.centre = centre
	item.Time, _ = time.Parse(time.RFC3339, header(timeHeader))
	if uuid.Validate(item.ID) != nil { // The ID names a file in an export.
		item.ID = idOf(d.RoutingKey, item.Message)
		item.Reason = fmt.Sprintf("no queue was bound to %s for the key %s", d.Exchange, d.RoutingKey)
	}
	return item
}

// deadLetter returns the item for a message that a queue has given up, and nil for any other.
func deadLetter(d *amqp.Delivery) *Item {
	deaths, _ := d.Headers["x-death"].([]any)
	if d.Exchange != "" || len(deaths) == 0 {
		return nil
	}
	death, _ := deaths[0].(amqp.Table) // The latest stands first.
	item := &Item{Header: headerOf(d), Size: len(d.Body), Message: copyOf(d), givenUp: true}
	item.Queue, _ = death["queue"].(string)
	item.Exchange, _ = death["exchange"].(string)
	item.Time, _ = death["time"].(time.Time)
	if keys, _ := death["routing-keys"].([]any); len(keys) > 0 {
		item.Key, _ = keys[0].(string)
	}
	item.ID = idOf(item.Key, item.Message)
	item.Reason = fmt.Sprintf("%s gave it up as %v", item.Queue, death["reason"])
	if death["reason"] == "expired" {
		item.Reason = "its sender set an expiration, which passed while it waited in " + item.Queue
	}
	return item
}

func (i *Item) retry() broker.Message {
	msg := broker.Message{Key: i.Queue, Publishing: i.Message}
	msg.Headers[exchangeHeader], msg.Headers[keyHeader] = i.Exchange, i.Key
	msg.Headers[centreHeader] = i.centre
	if i.givenUp && strings.HasPrefix(i.Key, "R.") { // Such a reader needs the report's own key.
		msg.Key, msg.Headers["BCC"] = i.Key, []any{i.Queue}
	}
	return msg
}
