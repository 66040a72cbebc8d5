package deliver

import (
	"fmt"
	"path/filepath"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// reject keeps a message's body, and beside it the headers and the reason. Both are durable when it returns.
func (j Job) reject(d *amqp.Delivery, reason error) error {
	about := fmt.Appendf(nil, "reason: %v\nkey: %q\n", reason, d.RoutingKey)
	for name, value := range d.Headers {
		about = fmt.Appendf(about, "%q: %q\n", name, fmt.Sprint(value))
	}
	name := envelope.Digest(fmt.Append(nil, d.RoutingKey, d.Headers, envelope.Digest(d.Body)))[:24]
	if err := Keep(j.Rejects, map[string][]byte{name + ".body": d.Body, name + ".txt": about}); err != nil {
		return fmt.Errorf("keep a rejected message: %w", err)
	}
	j.Log.Warn().Msgf("%v; the message is kept as %s.body", reason, filepath.Join(j.Rejects, name))
	return nil
}
