package spool

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// A record is a report as stored. It stands on its own, so that it can be found and checked in a damaged file:
//
//	magic, length (4), CRC-32 of the rest (4), id (8), rank (1), then texts, each with its length in front:
//	the body, the routing key, the contract's headers in their order, and the names and values of any others
const (
	magic      = "MRS1"
	checkedAt  = len(magic) + 8
	recordHead = checkedAt + 9
	maxRecord  = envelope.MaxBody + 1<<20
)

func encode(it Item) []byte {
	r := it.Report
	b := append(make([]byte, 0, 400+len(r.Body)), magic...)
	b = append(b, make([]byte, checkedAt-len(magic))...)
	b = append(append(b, it.ID.key()...), byte(it.Rank))
	b = appendText(appendText(b, r.Body), r.Key)
	for _, field := range r.Fields() {
		b = appendText(b, *field)
	}
	for name := range r.Extra {
		b = appendText(appendText(b, name), r.Get(name))
	}
	binary.BigEndian.PutUint32(b[len(magic):], uint32(len(b)))
	binary.BigEndian.PutUint32(b[len(magic)+4:], crc32.ChecksumIEEE(b[checkedAt:]))
	return b
}

func appendText[T string | []byte](b []byte, text T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// decode copies what it returns out of b.
func decode(b []byte) (Item, error) {
	if len(b) < recordHead || binary.BigEndian.Uint32(b[len(magic)+4:]) != crc32.ChecksumIEEE(b[checkedAt:]) {
		return Item{}, fmt.Errorf("%w: a report fails its checksum", ErrDamaged)
	}
	r := &envelope.Report{}
	it := Item{ID: idOf(b[checkedAt:]), Rank: int(b[recordHead-1]), Report: r, Size: int64(len(b))}
	rest := b[recordHead:]
	text := func() []byte {
		length, n := binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n) {
			rest = nil
			return nil
		}
		t := rest[n:][:length]
		rest = rest[n+len(t):]
		return t
	}
	r.Body, r.Key = bytes.Clone(text()), string(text())
	for _, field := range r.Fields() {
		*field = string(text())
	}
	for len(rest) > 0 {
		if r.Extra == nil {
			r.Extra = amqp.Table{}
		}
		name := string(text())
		r.Extra[name] = string(text())
	}
	return it, nil
}

// An ID numbers a report within its spool, from 1, in the order in which they were taken.
type ID uint64

func (id ID) key() []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }
func idOf(key []byte) ID  { return ID(binary.BigEndian.Uint64(key)) }

// numbers and number write and read a value made of 64-bit integers.
func numbers(ns ...int64) []byte {
	b := make([]byte, 0, 8*len(ns))
	for _, n := range ns {
		b = binary.BigEndian.AppendUint64(b, uint64(n))
	}
	return b
}

func number(value []byte, i int) int64 { return int64(binary.BigEndian.Uint64(value[8*i:])) }
