package envelope

import (
	"encoding/json"
	"fmt"
	"net/url"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A Description is a report as JSON, less its bytes and its AMQP properties.
type Description struct {
	Header
	Key   string     `json:"key"`
	Extra amqp.Table `json:"extra,omitempty"`
	// Escaped names the headers that are percent-encoded, because their bytes are not UTF-8.
	Escaped []string `json:"escaped,omitempty"`
}

// Describe escapes what JSON cannot carry, so that two GBK file names do not turn into one.
func (r *Report) Describe() Description {
	d := Description{Header: r.Header, Key: r.Key}
	names := HeaderNames()
	for i, field := range d.Fields() {
		if !utf8.ValidString(*field) {
			*field = url.PathEscape(*field)
			d.Escaped = append(d.Escaped, names[i])
		}
	}
	if len(r.Extra) > 0 {
		d.Extra = make(amqp.Table, len(r.Extra))
	}
	for name, value := range r.Extra {
		if _, err := json.Marshal(value); err != nil { // as for a NaN
			value = fmt.Sprint(value)
		}
		d.Extra[name] = value
	}
	return d
}

// Report returns the described report with its bytes. It is not validated.
func (d Description) Report(body []byte) (*Report, error) {
	r := &Report{Header: d.Header, Key: d.Key, Body: body}
	for name, value := range d.Extra {
		r.set(name, tableValue(value))
	}
	for _, name := range d.Escaped {
		field := r.Field(name)
		if field == nil {
			return nil, fmt.Errorf("escaped names %.40q, which is no header of the contract", name)
		}
		value, err := url.PathUnescape(*field)
		if err != nil {
			return nil, fmt.Errorf("the header %s: %w", name, err)
		}
		*field = value
	}
	return r, nil
}

// tableValue turns JSON's objects into the tables that AMQP can carry.
func tableValue(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, inner := range v {
			v[name] = tableValue(inner)
		}
		return amqp.Table(v)
	case []any:
		for i, inner := range v {
			v[i] = tableValue(inner)
		}
	}
	return value
}
