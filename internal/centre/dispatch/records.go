package dispatch

import (
	"time"

	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/stationlist"
	"github.com/metrelay/metrelay/topology"
)

// Records are what dispatch reads and writes of a topic's records.
type Records interface {
	// Accounts and Routes fail while the records are not known. Routes returns the same value until they change.
	Accounts() (*topology.Accounts, error)
	Routes() (*routing.Routes, error)
	// Changed is closed at the next change.
	Changed() <-chan struct{}
	// NoteBehind and NoteSkipped are those of [overflow.Notes].
	NoteBehind(subscription string, since time.Time) error
	NoteSkipped(subscription string, more overflow.Skipped) error
}

type viewRecords struct {
	*overflow.Notes
	*routing.Follower
	view     *record.View
	accounts func() (*topology.Accounts, error)
}

// NewRecords returns the records of a server's view.
func NewRecords(view *record.View, stations *stationlist.Source) Records {
	return viewRecords{
		Notes: overflow.NewNotes(view), Follower: routing.Follow(view, stations), view: view,
		accounts: record.Derive(view, topology.AccountKind, topology.NewAccounts),
	}
}

func (v viewRecords) Accounts() (*topology.Accounts, error) { return v.accounts() }
func (v viewRecords) Changed() <-chan struct{}              { return v.view.Changed() }
