package monitor

import (
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
)

// present returns the time up to which the ledger knows what has arrived.
func present(state ledger.State) time.Time {
	if now := time.Now(); state.Following || state.Head.Time.After(now) {
		return now
	}
	return state.Head.Time
}

// coverage is that of the ledger's figures from a time on. Unread entries may hold late reports of any period.
func coverage(state ledger.State, from time.Time) (c api.Coverage) {
	if !state.Whole && from.Before(state.Since) {
		c.Partial, c.Since = true, state.Since
	}
	if !state.Following {
		c.Partial, c.Until = true, state.Head.Time
	}
	return c
}
