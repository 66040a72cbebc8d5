package uplink

import (
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/record"
)

// PauseKind is the kind of record that pauses a topic's uplink, under the name [PauseName].
const (
	PauseKind = "pause"
	PauseName = "uplink"
)

// A Pause holds the uplink's reports in the province.
type Pause struct {
	Since time.Time `json:"since"`
}

// PausedIn returns an [Uplink.Paused] that reads a server's records.
func PausedIn(view *record.View) func() (time.Time, <-chan struct{}) {
	since := record.Derive(view, PauseKind, func(pauses map[string]Pause) time.Time { return pauses[PauseName].Since })
	return func() (time.Time, <-chan struct{}) {
		changed := view.Changed()
		paused, _ := since() // A record that cannot be read holds nothing back.
		return paused, changed
	}
}
