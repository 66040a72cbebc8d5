package consumer

import (
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// mostUnfinished bounds a progress, since a batch that goes to another consumer never comes back.
const mostUnfinished = 64

// progress remembers the batches that were partly stored when a connection ended. The broker takes back a message
// that is unacknowledged for 30 minutes, so without this a slow caller would start the same batch for ever.
type progress []unfinished

type unfinished struct {
	id, digest string
	stored     int
}

func (p *progress) note(d *amqp.Delivery, stored int) {
	latest := (*p)[max(len(*p)-mostUnfinished+1, 0):]
	*p = append(latest, unfinished{id: d.MessageId, digest: envelope.Digest(d.Body), stored: stored})
}

// take returns how many of a message's reports were stored over an earlier connection, and forgets it.
func (p *progress) take(d *amqp.Delivery) int {
	if !d.Redelivered {
		return 0
	}
	for i, u := range *p {
		if u.id == d.MessageId && u.digest == envelope.Digest(d.Body) {
			*p = slices.Delete(*p, i, i+1)
			return u.stored
		}
	}
	return 0
}
