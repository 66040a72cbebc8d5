// Package record keeps the servers' small state in RabbitMQ: subscriptions,
// enrolled accounts, pauses.
//
// A record is the arguments of a binding from a topic's state exchange to
// itself. The broker replicates bindings, syncs them to disk and exports them
// with its definitions; a stream would do only the first.
//
// AMQP can write bindings, but only the management API can list them. So each
// server keeps a copy, and an exchange named for the digest of all records, the
// marker, tells over AMQP whether a copy is current. See write.go.
package record

import (
	"encoding/json"
	"fmt"
)

// MaxSize limits a record's JSON. It holds 70,000 station ids of 50 characters.
const MaxSize = 4 << 20

// A Record is a named JSON document.
type Record struct {
	Kind, Name string
	// Revision picks the newer of two bindings, which a crash during a change leaves.
	Revision int64
	JSON     string
}

// New makes the first revision of a record. Its kind holds no dot.
func New[T any](kind, name string, value T) (Record, error) {
	body, err := json.Marshal(value)
	if err == nil && len(body) > MaxSize {
		err = fmt.Errorf("the %s %s has %d bytes, over the limit of %d", kind, name, len(body), MaxSize)
	}
	return Record{Kind: kind, Name: name, Revision: 1, JSON: string(body)}, err
}

// Decode reads the records of one kind, by name.
func Decode[T any](records []Record, kind string) (map[string]T, error) {
	values := map[string]T{}
	for _, r := range records {
		if r.Kind != kind {
			continue
		}
		var value T
		if err := json.Unmarshal([]byte(r.JSON), &value); err != nil {
			return nil, fmt.Errorf("the stored %s %s is damaged: %w", kind, r.Name, err)
		}
		values[r.Name] = value
	}
	return values, nil
}

func (r Record) key() string { return r.Kind + "." + r.Name }
