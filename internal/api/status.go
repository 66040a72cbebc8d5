package api

import (
	"time"

	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/topology"
)

// Status is a server at a glance.
type Status struct {
	Tier   topology.Tier `json:"tier"`
	Centre string        `json:"centre"`
	Time   time.Time     `json:"time"`
	Alarms []alarm.Alarm `json:"alarms"`
	Topics []TopicStatus `json:"topics"`
}

// A TopicStatus is one topic at a glance.
type TopicStatus struct {
	Topic  string `json:"topic"`
	Active bool   `json:"active"`
	// Outage says why no server is known to be passing reports, if so.
	Outage string `json:"outage,omitempty"`
	// Uplinked is set where a report counts once the national centre has confirmed it.
	Uplinked bool        `json:"uplinked"`
	Ledger   LedgerState `json:"ledger"`

	Stations      int  `json:"stations"`
	Listed        bool `json:"listed"`
	NotMeasurable int  `json:"not_measurable"`
	Unlisted      int  `json:"unlisted"`

	// Counts and Missing cover the reports that were observed or fell due in the last two hours.
	Counts Row `json:"counts"`
	// Groups are those counts by code in a province, and by centre nationally.
	Groups  []Row   `json:"groups"`
	Missing Missing `json:"missing"`
	// Now is the flow of the last 20 to 30 seconds, and Hour that of the last hour.
	Now    Flow  `json:"now"`
	Hour   Flow  `json:"hour"`
	Agents Fleet `json:"agents"`
	// Waiting counts messages by the role of their queues, and under "stations" those in the agents' spools.
	// QueuesRead is when the broker last told, and QueuesKnown says that this is recent.
	Waiting     map[string]int `json:"waiting"`
	QueuesRead  time.Time      `json:"queues_read,omitzero"`
	QueuesKnown bool           `json:"queues_known"`
}

// LedgerState is how far a server's ledger has got.
type LedgerState struct {
	// Head is the newest entry that is indexed.
	Head JournalPosition `json:"head"`
	// Since is the time from which every entry is indexed.
	Since time.Time `json:"since"`
	// Whole is set when nothing passed before Since.
	Whole bool `json:"whole"`
	// Following is set while it reads the journal's end, and Rebuilding while older entries remain to be read.
	Following  bool `json:"following"`
	Rebuilding bool `json:"rebuilding"`
}

// A JournalPosition names an entry of the journal.
type JournalPosition struct {
	Offset int64     `json:"offset"`
	ID     string    `json:"id"`
	Time   time.Time `json:"time"`
}

// The roles of a topic's queues.
const (
	RoleIntake     = "intake"
	RoleUplink     = "uplink"
	RoleParked     = "parked"
	RoleProcessor  = "processor"
	RoleSubscriber = "subscriber"
	RoleQuarantine = "quarantine"
	RoleOwn        = "own"
	// RoleOther is a queue on the same broker that is not the topic's.
	RoleOther = "other"
)
