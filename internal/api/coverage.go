package api

import (
	"fmt"
	"time"
)

// Coverage says whether figures leave out part of the period that was asked for.
type Coverage struct {
	Partial bool `json:"partial"`
	// Since is set if observations before it are left out, and Until if arrivals after it are.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// Caveat puts it in words, or returns "" for whole figures.
func (c Coverage) Caveat() string {
	if !c.Partial {
		return ""
	}
	text := "These figures are partial."
	if !c.Since.IsZero() {
		text += fmt.Sprintf(" Not all is counted before %s.", c.Since.UTC().Format(time.RFC3339))
	}
	if !c.Until.IsZero() {
		text += fmt.Sprintf(" The ledger has read the journal only up to %s.", c.Until.UTC().Format(time.RFC3339))
	}
	return text
}
