package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// wholeFormat holds a record in one binding, and splitFormat in several.
	wholeFormat, splitFormat = "1", "2"
	// partSize lets a binding fit in the broker's frame of 128 KiB.
	partSize = 96 << 10
)

// errNewerFormat ends the error for a record that a later release wrote.
var errNewerFormat = errors.New("upgrade this program")

// A binding holds a record, or a part of one.
type binding struct {
	Key       string            `json:"key"`
	Arguments map[string]string `json:"arguments"`
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// id is the same for two bindings only if the broker takes them for the same.
func (b binding) id() string {
	var text strings.Builder
	text.WriteString(b.Key)
	for _, name := range slices.Sorted(maps.Keys(b.Arguments)) {
		fmt.Fprintf(&text, "\n%s %d %s", name, len(b.Arguments[name]), b.Arguments[name])
	}
	return digest(text.String())
}

// number reads an argument, which counts as 0 if it is absent or no number.
func (b binding) number(name string) int64 {
	n, _ := strconv.ParseInt(b.Arguments[name], 10, 64)
	return n
}

func (b binding) table() amqp.Table {
	table := amqp.Table{}
	for name, value := range b.Arguments {
		table[name] = value
	}
	return table
}

// bindings splits the record only if it must.
func (r Record) bindings() []binding {
	revision := strconv.FormatInt(r.Revision, 10)
	if len(r.JSON) <= partSize {
		arguments := map[string]string{"format": wholeFormat, "revision": revision, "json": r.JSON}
		return []binding{{Key: r.key(), Arguments: arguments}}
	}
	var parts []binding
	whole := digest(r.JSON)
	for rest := r.JSON; rest != ""; {
		end := min(partSize, len(rest))
		for end < len(rest) && !utf8.RuneStart(rest[end]) { // The API lists only whole characters as they are.
			end--
		}
		parts = append(parts, binding{Key: r.key(), Arguments: map[string]string{
			"format":   splitFormat,
			"revision": revision,
			"digest":   whole,
			"part":     strconv.Itoa(len(parts)),
			"json":     rest[:end],
		}})
		rest = rest[end:]
	}
	return parts
}

// Bindings returns the bindings that hold the record, for a definitions file.
func (r Record) Bindings(exchange string) []rabbithole.BindingInfo {
	var listed []rabbithole.BindingInfo
	for _, b := range r.bindings() {
		listed = append(listed, rabbithole.BindingInfo{
			Source:          exchange,
			Destination:     exchange,
			DestinationType: "exchange",
			RoutingKey:      b.Key,
			Arguments:       b.table(),
		})
	}
	return listed
}

// FromBindings returns the newest complete revision of each record, by kind and name,
// given the bindings whose source is the state exchange.
func FromBindings(listed []rabbithole.BindingInfo) ([]Record, error) {
	bindings, err := recordBindings(listed)
	return assemble(bindings), err
}

// recordBindings leaves out the bindings that hold no record.
func recordBindings(listed []rabbithole.BindingInfo) ([]binding, error) {
	var bindings []binding
	for _, info := range listed {
		b := binding{Key: info.RoutingKey, Arguments: map[string]string{}}
		for name, value := range info.Arguments {
			b.Arguments[name], _ = value.(string)
		}
		if b.Arguments["format"] == "" {
			continue
		}
		err := b.checkFormat(info.Source)
		if err != nil {
			return nil, err
		}
		bindings = append(bindings, b)
	}
	return bindings, nil
}

func (b binding) checkFormat(exchange string) error {
	format := b.Arguments["format"]
	if format == wholeFormat || format == splitFormat {
		return nil
	}
	return fmt.Errorf("the record %s on %s has format %s, and this version reads formats up to %s: %w",
		b.Key, exchange, format, splitFormat, errNewerFormat)
}

// assemble ignores a split record that lacks a part: its write or its removal is not finished.
func assemble(bindings []binding) []Record {
	newest := map[string]Record{}
	offer := func(b binding, json string) {
		r := Record{Revision: b.number("revision"), JSON: json}
		r.Kind, r.Name, _ = strings.Cut(b.Key, ".")
		other := newest[b.Key]
		if cmp.Or(cmp.Compare(r.Revision, other.Revision), cmp.Compare(r.JSON, other.JSON)) > 0 {
			newest[b.Key] = r
		}
	}
	type version struct{ key, revision, digest string }
	split := map[version][]binding{}
	for _, b := range bindings {
		if b.Arguments["format"] == wholeFormat {
			offer(b, b.Arguments["json"])
			continue
		}
		v := version{b.Key, b.Arguments["revision"], b.Arguments["digest"]}
		split[v] = append(split[v], b)
	}
	for v, parts := range split {
		json := join(parts)
		if digest(json) == v.digest {
			offer(parts[0], json)
		}
	}
	return slices.SortedFunc(maps.Values(newest), func(a, b Record) int { return cmp.Compare(a.key(), b.key()) })
}

func join(parts []binding) string {
	slices.SortFunc(parts, func(a, b binding) int { return cmp.Compare(a.number("part"), b.number("part")) })
	var json strings.Builder
	for _, part := range parts {
		json.WriteString(part.Arguments["json"])
	}
	return json.String()
}
