package lab

import (
	"fmt"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

// ShovelPrefetch is RabbitMQ's own default.
const ShovelPrefetch = 1000

// StartShovel has the provincial broker move its uplink queue to the national exchange, as CTS2 does.
// It acks on confirm, the only mode that loses nothing, and adds no headers.
func (l *Lab) StartShovel(prefetch int) error {
	source := "amqp://" + mustParse(l.Province.AMQP).EscapedPath() // No host means the broker itself, past TCP.
	err := Done(l.Province.API().DeclareShovel(l.Province.Vhost(), "uplink", rabbithole.ShovelDefinition{
		SourceURI:           rabbithole.URISet{source},
		SourceQueue:         UplinkQueue,
		SourcePrefetchCount: prefetch,
		DestinationURI:      rabbithole.URISet{l.uplinkTo},
		DestinationExchange: Exchange,
		AckMode:             "on-confirm",
		ReconnectDelay:      1,
	}))
	if err != nil {
		return fmt.Errorf("declare the Shovel: %w", err)
	}
	if !Poll(time.Minute, func() bool { err = l.Province.consumed(UplinkQueue); return err == nil }) {
		return fmt.Errorf("the Shovel did not start: %w", err)
	}
	return nil
}
