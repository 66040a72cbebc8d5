package routing

import (
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// Messages are those for one taker. No publish serves two, so that a refusal or a missing queue names its subscriber.
type Messages struct {
	list    []broker.Message
	reports [][]*envelope.Report // of each message
	// mayBeUnbound is set for a subscriber's own exchange, where nobody need have bound a report's key.
	mayBeUnbound bool

	client   broker.Client
	outcomes []broker.Outcome
}

func (m *Messages) add(reports []*envelope.Report, key string, p amqp.Publishing) {
	m.reports, m.list = append(m.reports, reports), append(m.list, broker.Message{Key: key, Publishing: p})
}

// Len is the number of messages.
func (m *Messages) Len() int { return len(m.list) }

// Publish writes the messages, and waits for no confirm.
func (m *Messages) Publish(client broker.Client) {
	m.client, m.outcomes = client, client.Publish(m.list...)
}

// Await returns the reports that were not taken, and why. The others are stored. It fails only if the connection did.
func (m *Messages) Await() (left []*envelope.Report, refusal, err error) {
	for i, outcome := range m.outcomes {
		err := outcome.Wait()
		switch {
		case err == nil:
		case errors.Is(err, broker.ErrUnroutable) && m.mayBeUnbound:
		case m.client.Err() != nil:
			return nil, nil, m.client.Err()
		default:
			left, refusal = append(left, m.reports[i]...), err
		}
	}
	return left, refusal, nil
}
