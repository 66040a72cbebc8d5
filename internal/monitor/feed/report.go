package feed

import (
	"net/url"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// A Report is a report as JSON. Its body is in base64.
type Report struct {
	envelope.Header
	Key   string     `json:"key"`
	Extra amqp.Table `json:"extra,omitempty"`
	Body  []byte     `json:"body"`
	// Escaped names the headers that are percent-encoded, because their bytes are not UTF-8.
	Escaped []string `json:"escaped,omitempty"`
}

// reportOf escapes what JSON cannot carry, so that two GBK file names do not turn into one.
func reportOf(r *envelope.Report) Report {
	report := Report{Header: r.Header, Key: r.Key, Extra: r.Extra, Body: r.Body}
	names := envelope.HeaderNames()
	for i, field := range report.Fields() {
		if !utf8.ValidString(*field) {
			*field = url.PathEscape(*field)
			report.Escaped = append(report.Escaped, names[i])
		}
	}
	return report
}
