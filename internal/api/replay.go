package api

import (
	"time"
)

// A Replay asks for journalled reports again. It has a period or Wanted, and a Queue or Upstream.
type Replay struct {
	From time.Time `json:"-"`
	To   time.Time `json:"-"`
	// By is "arrival" or "observation", or empty for reports with either time in the period.
	By     string `json:"by,omitempty"`
	Wanted []Gap  `json:"wanted,omitzero"`

	Stations []string `json:"stations,omitempty"`
	Codes    []string `json:"codes,omitempty"`
	Filter   string   `json:"filter,omitempty"`

	// Queue may also be a subscription's name.
	Queue    string `json:"queue,omitempty"`
	Form     string `json:"form,omitempty"`
	Upstream bool   `json:"upstream,omitempty"`
	DryRun   bool   `json:"dry_run,omitempty"`
	// Resend makes what goes upstream pass the national centre's repeat filter.
	Resend bool `json:"resend,omitempty"`
}

// Replayed is what a replay did.
type Replayed struct {
	// Sent reports are in the queue, confirmed by the broker.
	Sent  int    `json:"sent"`
	Queue string `json:"queue"`
	Form  string `json:"form"`
	// From and To are the period as it was understood.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// NotHeld are the wanted reports that the journal lacks, and OtherCentres counts those of other provinces.
	NotHeld      []Gap `json:"not_held"`
	OtherCentres int   `json:"other_centres,omitempty"`
	// HeldSince is set if the journal has lost entries that the replay might have needed.
	HeldSince time.Time `json:"held_since,omitzero"`
	// TooLarge counts the large files that the target does not take, and PiecesGone those that are no longer held.
	TooLarge   int `json:"too_large,omitempty"`
	PiecesGone int `json:"pieces_gone,omitempty"`
	// Unreadable counts the damaged entries, whose reports are left out.
	Unreadable int `json:"unreadable,omitempty"`
}
