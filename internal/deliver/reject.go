package deliver

import (
	"context"
	"fmt"
	"path/filepath"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/consumer"
	"github.com/metrelay/metrelay/envelope"
)

// rejectMessage keeps a message that cannot be read, as it came.
func (j Job) rejectMessage(_ context.Context, d *amqp.Delivery, reason error) error {
	return j.reject(d.RoutingKey, d.Headers, content{body: d.Body}, envelope.Digest(d.Body), reason)
}

// rejectReport keeps one report in the raw form, without the others of its batch.
func (j Job) rejectReport(r *envelope.Report, reason error) error {
	return j.reject(r.Key, r.Publishing(envelope.Raw).Headers, content{body: r.Body}, r.SHA256, reason)
}

func (j Job) rejectFile(file consumer.File, reason error) error {
	return j.reject(file.Key, file.Publishing(envelope.Raw).Headers, content{path: file.Path}, file.SHA256, reason)
}

// reject keeps a body, and beside it the headers and the reason. Both are durable when it returns.
func (j Job) reject(key string, headers amqp.Table, body content, digest string, reason error) error {
	about := fmt.Appendf(nil, "reason: %v\nkey: %q\n", reason, key)
	for name, value := range headers {
		about = fmt.Appendf(about, "%q: %q\n", name, fmt.Sprint(value))
	}
	name := envelope.Digest(fmt.Append(nil, key, headers, digest))[:24]
	if err := keep(j.Rejects, map[string]content{name + ".body": body, name + ".txt": {body: about}}); err != nil {
		return fmt.Errorf("keep a rejected message: %w", err)
	}
	j.Log.Warn().Msgf("%v; the message is kept as %s.body", reason, filepath.Join(j.Rejects, name))
	return nil
}
