package monitor

import (
	"fmt"
	"time"

	"github.com/metrelay/metrelay/internal/monitor/ledger"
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

// present returns the time up to which the ledger knows what has arrived.
func present(state ledger.State) time.Time {
	if now := time.Now(); state.Following || state.Head.Time.After(now) {
		return now
	}
	return state.Head.Time
}

// coverage is that of the ledger's figures from a time on. Unread entries may hold late reports of any period.
func coverage(state ledger.State, from time.Time) (c Coverage) {
	if !state.Whole && from.Before(state.Since) {
		c.Partial, c.Since = true, state.Since
	}
	if !state.Following {
		c.Partial, c.Until = true, state.Head.Time
	}
	return c
}
