// Package quarantine keeps, whole and with the reason, what a server could not understand or route.
package quarantine

import (
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// The headers that a quarantined message gains. Like all x- headers they are never passed on.
const (
	idHeader       = "x-metrelay-id"
	reasonHeader   = "x-metrelay-reason"
	timeHeader     = "x-metrelay-time"
	queueHeader    = "x-metrelay-queue"
	exchangeHeader = "x-metrelay-exchange"
	keyHeader      = "x-metrelay-key"
	centreHeader   = "x-metrelay-centre"
)

const maxReason = 500

// A Quarantine takes the messages that a server rejects from one queue.
type Quarantine struct {
	// Queue is the quarantine queue, and From the queue to which a retry returns a message.
	Queue, From string
}

// Reject returns the message that puts d into quarantine, and its record for the journal.
func (q Quarantine) Reject(d *amqp.Delivery, reason error) (broker.Message, journal.Rejection) {
	return q.RejectFrom("", d, reason)
}

// RejectFrom is Reject for a report that came in a centre's bundle. A retry holds it to that centre again.
func (q Quarantine) RejectFrom(centre string, d *amqp.Delivery, reason error) (broker.Message, journal.Rejection) {
	msg := broker.Message{Key: q.Queue, Publishing: copyOf(d)}
	rejection := journal.Rejection{
		ID: idOf(d.RoutingKey, msg.Publishing), Reason: clip(reason.Error(), maxReason),
		Key: d.RoutingKey, Header: headerOf(d),
	}
	msg.Headers[idHeader], msg.Headers[reasonHeader] = rejection.ID, rejection.Reason
	msg.Headers[timeHeader], msg.Headers[queueHeader] = time.Now().UTC().Format(time.RFC3339), q.From
	msg.Headers[exchangeHeader], msg.Headers[keyHeader] = d.Exchange, d.RoutingKey
	msg.Headers[centreHeader] = clip(centre, envelope.MaxName)
	return msg, rejection
}

// RejectReport is RejectFrom for a valid report that has no message of its own.
func (q Quarantine) RejectReport(centre string, r *envelope.Report, reason error) (broker.Message, journal.Rejection) {
	p := r.Publishing(envelope.Raw)
	d := amqp.Delivery{RoutingKey: r.Key, Headers: p.Headers, MessageId: p.MessageId, Body: p.Body}
	msg, rejection := q.RejectFrom(centre, &d, reason)
	r.Properties.CopyTo(&msg.Publishing)
	return msg, rejection
}

// idOf is equal for the copies of one message. In a province the uplink and dispatch each reject their own.
func idOf(key string, p amqp.Publishing) string {
	about := fmt.Appendf(nil, "%q %q %v %s", key, p.MessageId, p.Headers, envelope.Digest(p.Body))
	return uuid.NewSHA1(uuid.NameSpaceOID, about).String()
}

// Restore gives a retried message the exchange and key that it first came by, and returns the centre in whose bundle
// it came, if any. Retries come by the default exchange, to which no enrolled account may publish.
func Restore(d *amqp.Delivery) (centre string) {
	key, retried := d.Headers[keyHeader].(string)
	if !retried || d.Exchange != "" {
		return ""
	}
	d.RoutingKey = key
	d.Exchange, _ = d.Headers[exchangeHeader].(string)
	centre, _ = d.Headers[centreHeader].(string)
	return centre
}

// copyOf leaves out what would make the broker route the copy elsewhere, or let it expire.
func copyOf(d *amqp.Delivery) amqp.Publishing {
	p := amqp.Publishing{Headers: amqp.Table{}, MessageId: d.MessageId, DeliveryMode: amqp.Persistent, Body: d.Body}
	for name, value := range d.Headers {
		if !envelope.IsBrokerHeader(name) {
			p.Headers[name] = value
		}
	}
	envelope.PropertiesOf(d).CopyTo(&p)
	return p
}

// headerOf reads what it can from a message that may be malformed.
func headerOf(d *amqp.Delivery) (h envelope.Header) {
	for name, value := range d.Headers {
		if text, ok := value.(string); ok && h.Field(name) != nil {
			*h.Field(name) = text
		}
	}
	if r, err := envelope.FromDelivery(d); err == nil {
		h = r.Header
	}
	return clipped(h)
}

func clipped(h envelope.Header) envelope.Header {
	for _, field := range h.Fields() {
		*field = clip(*field, envelope.MaxName)
	}
	return h
}

func clip(s string, limit int) string {
	return strings.ToValidUTF8(s[:min(len(s), limit)], "?")
}
