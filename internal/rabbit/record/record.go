// Package record keeps the servers' small state in RabbitMQ: subscriptions,
// enrolled accounts, positions.
//
// A record is the arguments of a binding from a topic's state exchange to
// itself. The broker replicates bindings, syncs them to disk and exports them
// with its definitions; a stream would do only the first.
package record

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

const (
	format = "1"
	// MaxSize limits a record's JSON.
	MaxSize = 1 << 20
)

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

// Binding returns the binding that holds the record.
func (r Record) Binding(exchange string) rabbithole.BindingInfo {
	return rabbithole.BindingInfo{
		Source: exchange, Destination: exchange, DestinationType: "exchange", RoutingKey: r.key(),
		Arguments: map[string]any{"format": format, "revision": strconv.FormatInt(r.Revision, 10), "json": r.JSON},
	}
}

// FromBindings returns the newest revision of each record, by kind and name,
// given the bindings whose source is the state exchange.
func FromBindings(bindings []rabbithole.BindingInfo) ([]Record, error) {
	newest := map[string]Record{}
	for _, b := range bindings {
		argument := func(name string) string {
			text, _ := b.Arguments[name].(string)
			return text
		}
		switch argument("format") {
		case format:
		case "": // Someone else's binding.
			continue
		default:
			return nil, fmt.Errorf(
				"the record %s on %s has format %s, and this version reads format %s: upgrade this program",
				b.RoutingKey,
				b.Source,
				argument("format"),
				format,
			)
		}
		r := Record{JSON: argument("json")}
		r.Kind, r.Name, _ = strings.Cut(b.RoutingKey, ".")
		r.Revision, _ = strconv.ParseInt(argument("revision"), 10, 64)
		if other := newest[r.key()]; cmp.Or(
			cmp.Compare(r.Revision, other.Revision),
			cmp.Compare(r.JSON, other.JSON),
		) > 0 {
			newest[r.key()] = r
		}
	}
	return slices.SortedFunc(maps.Values(newest), func(a, b Record) int { return cmp.Compare(a.key(), b.key()) }), nil
}
