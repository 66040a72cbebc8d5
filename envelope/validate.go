package envelope

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The limits of a report.
const (
	// MaxBody leaves room for a prefix or a bundle's frame under RabbitMQ's 16 MiB.
	MaxBody = 15 << 20
	// MaxName is AMQP's limit for a routing key, a property and a header's name.
	MaxName = 255
	// MaxValue limits the value of each of the contract's headers.
	MaxValue = 1024
	// MaxExtra limits all other headers together, names included.
	MaxExtra = 16 << 10
	// MaxNesting limits tables and arrays within a header.
	MaxNesting = 8
)

var errEmpty = errors.New("the body is empty")

// Validate says why a report, a large file or a piece cannot be carried. It does not check
// the digest, which [FromDelivery] does.
func (r *Report) Validate() error {
	switch {
	case len(r.Body) == 0 && !r.IsLarge():
		return errEmpty
	case len(r.Body) > MaxBody:
		return fmt.Errorf("the body has %d bytes, over the limit of 15 MiB", len(r.Body))
	case len(r.Key) > MaxName:
		return fmt.Errorf("the routing key is too long: %d bytes, over the limit of %d", len(r.Key), MaxName)
	case strings.IndexByte(r.Key, 0) >= 0:
		return errors.New("the routing key holds a NUL byte")
	case !strings.HasPrefix(r.Key, "R.") && (!r.IsPiece() || !r.IsLarge()):
		return fmt.Errorf("the routing key %q does not start with \"R.\", and the message is no piece", r.Key)
	case r.IsLarge():
		if err := r.validateLarge(); err != nil {
			return err
		}
	}
	if err := r.validateHeader(); err != nil {
		return err
	}
	if err := r.Properties.validate(); err != nil {
		return err
	}
	return validateExtra(r.Extra)
}

// validate refuses what would make a broker close the channel.
func (p *Properties) validate() error {
	if p == nil {
		return nil
	}
	for _, value := range [...]string{
		p.ContentType, p.ContentEncoding, p.CorrelationID, p.ReplyTo, p.Expiration, p.Type, p.AppID,
	} {
		if len(value) > MaxName {
			return fmt.Errorf("the property %.20q... is too long: %d bytes, over the limit of %d",
				value, len(value), MaxName)
		}
	}
	if _, err := strconv.ParseUint(p.Expiration, 10, 32); p.Expiration != "" && err != nil {
		return fmt.Errorf("the property expiration is %q, not a number of milliseconds below 2^32", p.Expiration)
	}
	if p.ReplyTo == "amq.rabbitmq.reply-to" {
		return errors.New("the property reply_to names a queue that only its own channel has")
	}
	return nil
}

func (h *Header) validateHeader() error {
	names := HeaderNames()
	for i, field := range h.Fields() {
		switch {
		case len(*field) > MaxValue:
			return fmt.Errorf("the header %s is too long: %d bytes, over the limit of %d",
				names[i], len(*field), MaxValue)
		case strings.IndexByte(*field, 0) >= 0:
			return fmt.Errorf("the header %s holds a NUL byte", names[i])
		}
	}
	// CIMISS consumers fail on a report that lacks one of these.
	for _, need := range [...][2]string{
		{"TYPE", h.Code}, {"FileName", h.FileName}, {"CCCC", h.Centre}, {"SendTime", h.SendTime},
	} {
		if need[1] == "" {
			return fmt.Errorf("the header %s is missing", need[0])
		}
	}
	if !IsCode(h.Code) {
		return fmt.Errorf("the header TYPE is %q, not a data code such as A.0001.0044.R001", h.Code)
	}
	if _, err := ParseTime(h.SendTime); err != nil {
		return fmt.Errorf("the header SendTime: %w", err)
	}
	if h.OTime != "" {
		if _, err := ParseTime(h.OTime); err != nil {
			return fmt.Errorf("the header OTime: %w", err)
		}
	}
	return nil
}

// IsCode reports whether s is a data code: four words of letters and digits, joined by dots.
func IsCode(s string) bool {
	words := 0
	for word := range strings.SplitSeq(s, ".") {
		words++
		if word == "" || strings.ContainsFunc(word, notAlphanumeric) {
			return false
		}
	}
	return words == 4
}

// IsCentre reports whether s is a centre's code: four capital letters.
func IsCentre(s string) bool {
	return len(s) == 4 && !strings.ContainsFunc(s, func(c rune) bool { return c < 'A' || c > 'Z' })
}

func notAlphanumeric(c rune) bool {
	return (c < '0' || c > '9') && (c < 'A' || c > 'Z') && (c < 'a' || c > 'z')
}

func validateExtra(extra amqp.Table) error {
	if len(extra) == 0 {
		return nil
	}
	for name := range extra {
		if IsBrokerHeader(name) || name == formHeader || new(Header).Field(name) != nil {
			return fmt.Errorf("the header name %.40q is reserved", name)
		}
	}
	var m measure
	m.add(extra, 0)
	switch {
	case m.longestName > MaxName:
		return fmt.Errorf("a header's name is too long: %d bytes, over the limit of %d", m.longestName, MaxName)
	case m.bytes > MaxExtra:
		return fmt.Errorf("the headers are too long: %d bytes, over the limit of %d", m.bytes, MaxExtra)
	case m.depth > MaxNesting:
		return fmt.Errorf("a header is nested more than %d deep", MaxNesting)
	}
	return extra.Validate()
}

// HeaderBytes returns a little more than headers take on the wire.
func HeaderBytes(headers amqp.Table) int {
	var m measure
	m.add(headers, 0)
	return m.bytes
}

type measure struct{ bytes, depth, longestName int }

func (m *measure) add(field any, depth int) {
	m.bytes, m.depth = m.bytes+10, max(m.depth, depth)
	switch v := field.(type) {
	case string:
		m.bytes += len(v)
	case []byte:
		m.bytes += len(v)
	case []any:
		for _, member := range v {
			m.add(member, depth+1)
		}
	case amqp.Table:
		for name, member := range v {
			m.bytes, m.longestName = m.bytes+len(name), max(m.longestName, len(name))
			m.add(member, depth+1)
		}
	}
}
