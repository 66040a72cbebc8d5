package envelope

import (
	"bytes"
	"fmt"
	"maps"
	"strings"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"
)

const formHeader = "Form"

// CopyHeader names the subscription in a copy for an exchange. By it a server knows a copy that comes back.
const CopyHeader = "x-metrelay-to"

// Publishing returns the report as a persistent message in the raw or the cts2 form, to be published under r.Key.
func (r *Report) Publishing(form Form) amqp.Publishing {
	headers := make(amqp.Table, HeaderCount+len(r.Extra))
	maps.Copy(headers, r.Extra)
	names := HeaderNames()
	for i, field := range r.Fields() {
		if *field != "" {
			headers[names[i]] = *field
		}
	}
	msg := amqp.Publishing{Headers: headers, MessageId: r.UUID, DeliveryMode: amqp.Persistent, Body: r.Body}
	headers[formHeader] = string(Raw)
	if form == CTS2 {
		headers[formHeader], msg.Body = string(CTS2), r.cts2Body()
	}
	r.Properties.CopyTo(&msg)
	return msg
}

// FromDelivery reads a report in the raw or the cts2 form, checks its digest and validates
// it. The error names what is wrong with the message.
func FromDelivery(d *amqp.Delivery) (*Report, error) {
	r := &Report{Key: d.RoutingKey, Body: d.Body, Properties: PropertiesOf(d)}
	form := Raw
	if named, ok := d.Headers[formHeader]; ok {
		if err := form.UnmarshalText([]byte(text(named))); err != nil {
			return nil, err
		}
	} else if bytes.HasPrefix(d.Body, []byte("Ver=")) {
		form = CTS2
	}
	if form == CTS2 {
		if err := r.cutPrefix(); err != nil {
			return nil, err
		}
	}
	for name, value := range d.Headers {
		r.set(name, value)
	}
	if err := r.check(d.MessageId); err != nil {
		return nil, err
	}
	return r, nil
}

// check completes and validates a report that has been read.
func (r *Report) check(messageID string) error {
	r.fillDefaults()
	if len(r.Body) == 0 { // A large file is valid with none, but only its pieces are messages.
		return errEmpty
	}
	if err := r.Validate(); err != nil {
		return err
	}
	digest := Digest(r.Body)
	if r.SHA256 != "" && !strings.EqualFold(r.SHA256, digest) {
		return fmt.Errorf("wrong digest: the header SHA256 is %s, but the body's is %s", r.SHA256, digest)
	}
	r.SHA256 = digest
	r.findUUID(messageID)
	return nil
}

// findUUID gives a report from an older client the same UUID wherever it is read.
func (r *Report) findUUID(messageID string) {
	switch {
	case uuid.Validate(r.UUID) == nil:
	case uuid.Validate(messageID) == nil:
		r.UUID = messageID
	default:
		r.UUID = uuid.NewSHA1(uuid.NameSpaceOID, r.appendIdentity(nil)).String()
	}
}

func (r *Report) set(name string, value any) {
	if field := r.Field(name); field != nil {
		if s := text(value); s != "" {
			*field = s
		}
	} else if name != formHeader && !IsBrokerHeader(name) {
		if r.Extra == nil {
			r.Extra = amqp.Table{}
		}
		r.Extra[name] = value
	}
}

// text reads one of the contract's headers, which an older client may send as bytes or a number.
func text(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case []byte:
		return string(v)
	case nil:
		return ""
	default:
		return fmt.Sprint(v)
	}
}

// IsBrokerHeader reports whether a header is RabbitMQ's own. Those steer or
// record routing in one broker, and are never passed on.
func IsBrokerHeader(name string) bool {
	return name == "CC" || name == "BCC" || strings.HasPrefix(name, "x-")
}

// PropertiesOf returns the properties of a message that pass through, or nil if it has none.
func PropertiesOf(d *amqp.Delivery) *Properties {
	p := Properties{
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, CorrelationID: d.CorrelationId,
		ReplyTo: d.ReplyTo, Expiration: d.Expiration, Type: d.Type, AppID: d.AppId,
		Priority: d.Priority, Timestamp: d.Timestamp,
	}
	if p == (Properties{}) {
		return nil
	}
	return new(p)
}

// CopyTo sets the properties of msg. A nil p sets none. It leaves out Expiration, with which a broker would drop
// a report that waits in a queue.
func (p *Properties) CopyTo(msg *amqp.Publishing) {
	if p == nil {
		return
	}
	msg.ContentType, msg.ContentEncoding, msg.CorrelationId = p.ContentType, p.ContentEncoding, p.CorrelationID
	msg.ReplyTo, msg.Type, msg.AppId = p.ReplyTo, p.Type, p.AppID
	msg.Priority, msg.Timestamp = p.Priority, p.Timestamp
}
