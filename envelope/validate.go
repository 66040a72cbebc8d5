package envelope

import (
	"errors"
	"fmt"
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

// Validate says why a report cannot be carried. It does not check the digest,
// which [FromDelivery] does.
func (r *Report) Validate() error {
	switch {
	case len(r.Body) == 0:
		return errors.New("the body is empty")
	case len(r.Body) > MaxBody:
		return fmt.Errorf("the body has %d bytes, over the limit of 15 MiB", len(r.Body))
	case len(r.Key) > MaxName:
		return fmt.Errorf("the routing key is too long: %d bytes, over the limit of %d", len(r.Key), MaxName)
	case strings.IndexByte(r.Key, 0) >= 0:
		return errors.New("the routing key holds a NUL byte")
	case !strings.HasPrefix(r.Key, "R."):
		return fmt.Errorf("the routing key %q does not start with \"R.\"", r.Key)
	}
	if err := r.validateHeader(); err != nil {
		return err
	}
	if p := r.Properties; p != nil {
		for _, value := range [...]string{p.ContentType, p.ContentEncoding, p.CorrelationID, p.ReplyTo, p.Expiration, p.Type, p.AppID} {
			if len(value) > MaxName {
				return fmt.Errorf("the property %.20q... is too long: %d bytes, over the limit of %d", value, len(value), MaxName)
			}
		}
	}
	return ValidateExtra(r.Extra)
}

func (h *Header) validateHeader() error {
	names := HeaderNames()
	for i, field := range h.Fields() {
		switch {
		case len(*field) > MaxValue:
			return fmt.Errorf("the header %s is too long: %d bytes, over the limit of %d", names[i], len(*field), MaxValue)
		case strings.IndexByte(*field, 0) >= 0:
			return fmt.Errorf("the header %s holds a NUL byte", names[i])
		}
	}
	// CIMISS consumers fail on a report that lacks one of these.
	for _, need := range [...][2]string{{"TYPE", h.Code}, {"FileName", h.FileName}, {"CCCC", h.Centre}, {"SendTime", h.SendTime}} {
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

func notAlphanumeric(c rune) bool {
	return (c < '0' || c > '9') && (c < 'A' || c > 'Z') && (c < 'a' || c > 'z')
}

// ValidateExtra holds headers outside the contract to [MaxName], [MaxExtra] and [MaxNesting].
func ValidateExtra(extra amqp.Table) error {
	if len(extra) == 0 {
		return nil
	}
	size, err := fieldSize(extra, 0)
	if err != nil {
		return err
	}
	if size > MaxExtra {
		return fmt.Errorf("the headers are too long: %d bytes, over the limit of %d", size, MaxExtra)
	}
	return extra.Validate()
}

// fieldSize returns a little more than a header's value takes on the wire.
func fieldSize(field any, depth int) (int, error) {
	if depth > MaxNesting {
		return 0, fmt.Errorf("a header is nested more than %d deep", MaxNesting)
	}
	size := 10
	var members []any
	switch v := field.(type) {
	case string:
		size += len(v)
	case []byte:
		size += len(v)
	case []any:
		members = v
	case amqp.Table:
		for name, member := range v {
			if len(name) > MaxName {
				return 0, fmt.Errorf("the header name %.20q... is too long: %d bytes, over the limit of %d", name, len(name), MaxName)
			}
			size += len(name)
			members = append(members, member)
		}
	}
	for _, member := range members {
		n, err := fieldSize(member, depth+1)
		if err != nil {
			return 0, err
		}
		size += n
	}
	return size, nil
}
