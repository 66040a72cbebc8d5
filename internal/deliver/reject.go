package deliver

import (
	"context"
	"fmt"
	"path/filepath"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// rejectMessage keeps a message that cannot be read, as it came.
func (j Job) rejectMessage(_ context.Context, d *amqp.Delivery, reason error) error {
	return j.reject(d.RoutingKey, d.Headers, d.Body, reason)
}

// rejectReport keeps one report in the raw form, without the others of its batch.
func (j Job) rejectReport(r *envelope.Report, reason error) error {
	return j.reject(r.Key, r.Publishing(envelope.Raw).Headers, r.Body, reason)
}

// reject keeps a body, and beside it the headers and the reason. Both are durable when it returns.
func (j Job) reject(key string, headers amqp.Table, body []byte, reason error) error {
	about := fmt.Appendf(nil, "reason: %v\nkey: %q\n", reason, key)
	for name, value := range headers {
		about = fmt.Appendf(about, "%q: %q\n", name, fmt.Sprint(value))
	}
	name := envelope.Digest(fmt.Append(nil, key, headers, envelope.Digest(body)))[:24]
	if err := Keep(j.Rejects, map[string][]byte{name + ".body": body, name + ".txt": about}); err != nil {
		return fmt.Errorf("keep a rejected message: %w", err)
	}
	j.Log.Warn().Msgf("%v; the message is kept as %s.body", reason, filepath.Join(j.Rejects, name))
	return nil
}
