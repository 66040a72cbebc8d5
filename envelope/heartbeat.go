package envelope

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	heartbeatFormat = 1
	maxHeartbeat    = 8 << 10
)

// A Heartbeat is an agent's account of itself. It travels as JSON under the
// key H.<sender>, which no consumer of reports is bound to.
type Heartbeat struct {
	Format  int    `json:"format"`
	Sender  string `json:"sender"`
	Centre  string `json:"centre"`
	Install string `json:"install"` // differs between two machines on one account
	Version string `json:"version"`
	Catalog string `json:"catalog"` // the digest of the agent's catalog

	PeriodSeconds float64 `json:"period_seconds,omitempty"` // between two heartbeats

	Clock     time.Time `json:"clock"`               // the agent's clock as it sent this
	Waiting   int       `json:"waiting"`             // reports in the spool
	Oldest    time.Time `json:"oldest,omitzero"`     // when the oldest of them was taken, by that clock
	Held      int       `json:"held"`                // files that are not yet whole
	HeldSince time.Time `json:"held_since,omitzero"` // when the oldest of them last changed
	FreeBytes uint64    `json:"free_bytes"`          // on the spool's disk
	Problem   string    `json:"problem,omitempty"`   // what keeps the agent from taking files
	Large     *Transfer `json:"large,omitempty"`     // the large file that is being sent
}

// A Transfer is how far a sender has got with a large file, in bytes.
type Transfer struct {
	FileName string `json:"file_name"`
	Size     int64  `json:"size"`
	Sent     int64  `json:"sent"`
}

// IsHeartbeatKey reports whether a routing key is a heartbeat's.
func IsHeartbeatKey(key string) bool { return strings.HasPrefix(key, "H.") }

// Key returns the heartbeat's routing key.
func (h *Heartbeat) Key() string { return "H." + h.Sender }

// Publishing returns the heartbeat as a message.
func (h *Heartbeat) Publishing() (amqp.Publishing, error) {
	current := *h
	current.Format = heartbeatFormat
	body, err := json.Marshal(current)
	return amqp.Publishing{ContentType: "application/json", DeliveryMode: amqp.Persistent, Body: body}, err
}

// HeartbeatFromDelivery reads a heartbeat, and holds its sender to its key.
func HeartbeatFromDelivery(d *amqp.Delivery) (*Heartbeat, error) {
	if len(d.Body) > maxHeartbeat {
		return nil, fmt.Errorf("the heartbeat has %d bytes, over the limit of %d", len(d.Body), maxHeartbeat)
	}
	var h Heartbeat
	if err := json.Unmarshal(d.Body, &h); err != nil {
		return nil, fmt.Errorf("the heartbeat is damaged: %w", err)
	}
	if _, err := json.Marshal(h); err != nil { // Some times can be read but not written.
		return nil, fmt.Errorf("the heartbeat is damaged: %w", err)
	}
	if h.Format != heartbeatFormat {
		return nil, fmt.Errorf("the heartbeat has format %d, and this version reads format %d",
			h.Format, heartbeatFormat)
	}
	if h.Key() != d.RoutingKey {
		return nil, fmt.Errorf("the heartbeat claims the sender %.40q, but came under the key %s",
			h.Sender, d.RoutingKey)
	}
	return &h, nil
}
