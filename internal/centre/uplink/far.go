package uplink

import (
	"slices"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// Far returns the national broker, by any of its addresses, and the exchange that a topic goes to there.
func (s Settings) Far(name, topic string) (national broker.Endpoint, exchange string, err error) {
	national, err = s.endpoint(name)
	national.URLs = slices.Concat(s.Broker, s.Backup)
	return national, s.exchange(topic), err
}
