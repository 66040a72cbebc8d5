// Package api holds the requests and answers of the servers' JSON API, which metctl shares with them.
package api

import "time"

// A Cause is the likely reason why a report is missing.
type Cause string

// The causes, from the national centre back to the station.
const (
	CauseUplink      Cause = "uplink"
	CauseCentre      Cause = "centre"
	CauseQuarantined Cause = "quarantined"
	CauseBacklog     Cause = "backlog"
	CauseAgent       Cause = "agent-problem"
	CauseSilent      Cause = "silent"
	CauseNoFile      Cause = "no-file"
	CauseUnknown     Cause = "unknown"
)

// Advice says what a cause means, and where to look.
func (c Cause) Advice() string {
	return map[Cause]string{
		CauseUplink:      "uplink down: it has not gone up from the province",
		CauseCentre:      "this centre was not taking reports: see its alarms",
		CauseQuarantined: "quarantined: see metctl quarantine",
		CauseBacklog:     "agent has a backlog: it is on its way",
		CauseAgent:       "agent cannot take the file: see station-client status",
		CauseSilent:      "agent silent: check the station's PC and line",
		CauseNoFile:      "no file was written: check the observing software",
		CauseUnknown:     "not known here: ask the province",
	}[c]
}

// A Gap is one missing report.
type Gap struct {
	Station string    `json:"station"`
	Code    string    `json:"code"`
	Time    time.Time `json:"time"`
	Centre  string    `json:"centre"`
	Name    string    `json:"name,omitempty"`
	Cause   Cause     `json:"cause"`
}
