package api

import (
	"time"

	"github.com/metrelay/metrelay/envelope"
)

// A Trace is what the journal holds of some reports.
type Trace struct {
	Reports []*Traced `json:"reports"`
	// Older counts the entries that were left unread, and Gone those that the journal no longer holds.
	Older int `json:"older"`
	Gone  int `json:"gone"`
}

// Traced is one report and what happened to it.
type Traced struct {
	Topic  string            `json:"topic"`
	Header envelope.Header   `json:"header"`
	Extra  map[string]string `json:"extra,omitempty"`
	Key    string            `json:"key"`
	Size   int64             `json:"size"`
	Events []Event           `json:"events"`
}

// An Event is one of a report's entries in the journal. That of a delivery holds the body.
type Event struct {
	Kind   string    `json:"kind"`
	Time   time.Time `json:"time"`
	Offset int64     `json:"offset"`
	Reason string    `json:"reason,omitempty"`
}
