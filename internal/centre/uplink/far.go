package uplink

import (
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// linkHeartbeat finds a black-holed link in about ten seconds.
const linkHeartbeat = 4 * time.Second

// Far returns the national broker, by any of its addresses, and the exchange that a topic goes to there.
func (s Settings) Far(name, topic string) (national broker.Endpoint, exchange string, err error) {
	config, err := s.TLS.Client()
	urls := slices.Concat(s.Broker, s.Backup)
	national = broker.Endpoint{URLs: urls, TLS: config, Name: name, Heartbeat: linkHeartbeat}
	return national, s.exchange(topic), err
}

// Dialers returns [Uplink.National] and [Uplink.Backup].
func (s Settings) Dialers(name string) (national, backup broker.Dialer, err error) {
	first, _, err := s.Far(name, "")
	second := first
	first.URLs, second.URLs = s.Broker, s.Backup
	if len(s.Backup) == 0 {
		return first.Connect, nil, err
	}
	return first.Connect, second.Connect, err
}
