package bundle

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// appendOthers appends what passes through unchanged: nothing if there is
// none, else the table of other headers, then the properties if there are any.
func appendOthers(b []byte, r *envelope.Report) []byte {
	if len(r.Extra) == 0 && r.Properties == nil {
		return b
	}
	b = appendField(b, r.Extra)
	if p := r.Properties; p != nil {
		for _, text := range propertyTexts(p) {
			b = appendBytes(b, *text)
		}
		b = binary.AppendUvarint(append(b, p.Priority), zigzag(p.Timestamp.Unix()))
	}
	return b
}

func readOthers(b []byte, r *envelope.Report) error {
	in := &reader{rest: b}
	if extra, _ := readField(in, 0).(amqp.Table); len(extra) > 0 {
		r.Extra = extra
	}
	if len(in.rest) > 0 {
		p := &envelope.Properties{}
		for _, text := range propertyTexts(p) {
			*text = string(in.bytes())
		}
		p.Priority = readFixed[uint8](in)
		if t := time.Unix(unzigzag(in.uvarint()), 0); !t.IsZero() {
			p.Timestamp = t
		}
		r.Properties = p
	}
	return in.err
}

func propertyTexts(p *envelope.Properties) [7]*string {
	return [...]*string{
		&p.ContentType,
		&p.ContentEncoding,
		&p.CorrelationID,
		&p.ReplyTo,
		&p.Expiration,
		&p.Type,
		&p.AppID,
	}
}

// appendField writes a header's value behind AMQP's own letter for its type.
func appendField(b []byte, field any) []byte {
	switch v := field.(type) {
	case string:
		return appendBytes(append(b, 'S'), v)
	case []byte:
		return appendBytes(append(b, 'x'), v)
	case time.Time:
		return appendFixed(b, 'T', v.Unix())
	case []any:
		b = binary.AppendUvarint(append(b, 'A'), uint64(len(v)))
		for _, member := range v {
			b = appendField(b, member)
		}
		return b
	case amqp.Table:
		b = binary.AppendUvarint(append(b, 'F'), uint64(len(v)))
		for _, name := range slices.Sorted(maps.Keys(v)) {
			b = appendField(appendBytes(b, name), v[name])
		}
		return b
	case bool:
		return appendFixed(b, 't', v)
	case int8:
		return appendFixed(b, 'b', v)
	case uint8:
		return appendFixed(b, 'B', v)
	case int16:
		return appendFixed(b, 's', v)
	case uint16:
		return appendFixed(b, 'u', v)
	case int32:
		return appendFixed(b, 'I', v)
	case int: // As the AMQP library writes it.
		return appendFixed(b, 'I', int32(v))
	case uint32:
		return appendFixed(b, 'i', v)
	case int64:
		return appendFixed(b, 'l', v)
	case float32:
		return appendFixed(b, 'f', v)
	case float64:
		return appendFixed(b, 'd', v)
	case amqp.Decimal:
		return appendFixed(b, 'D', v)
	default: // A valid table has no other type but nil.
		return append(b, 'V')
	}
}

func readField(in *reader, depth int) any {
	if depth > envelope.MaxNesting {
		in.fail(errors.New("they are nested too deep"))
	}
	switch readFixed[byte](in) {
	case 'S':
		return string(in.bytes())
	case 'x':
		return in.bytes()
	case 'T':
		return time.Unix(readFixed[int64](in), 0)
	case 'A':
		members := []any{}
		for n := in.uvarint(); n > 0 && in.err == nil; n-- {
			members = append(members, readField(in, depth+1))
		}
		return members
	case 'F':
		table := amqp.Table{}
		for n := in.uvarint(); n > 0 && in.err == nil; n-- {
			name := string(in.bytes())
			table[name] = readField(in, depth+1)
		}
		return table
	case 't':
		return readFixed[bool](in)
	case 'b':
		return readFixed[int8](in)
	case 'B':
		return readFixed[uint8](in)
	case 's':
		return readFixed[int16](in)
	case 'u':
		return readFixed[uint16](in)
	case 'I':
		return readFixed[int32](in)
	case 'i':
		return readFixed[uint32](in)
	case 'l':
		return readFixed[int64](in)
	case 'f':
		return readFixed[float32](in)
	case 'd':
		return readFixed[float64](in)
	case 'D':
		return readFixed[amqp.Decimal](in)
	case 'V':
	default:
		in.fail(errors.New("one has an unknown type"))
	}
	return nil
}

func appendFixed[T any](b []byte, letter byte, value T) []byte {
	return must(binary.Append(append(b, letter), binary.BigEndian, value))
}

func readFixed[T any](in *reader) (value T) {
	n, err := binary.Decode(in.rest, binary.BigEndian, &value)
	if in.rest = in.rest[n:]; err != nil {
		in.fail(errShort)
	}
	return value
}
