package api

// A Trouble is the first thing that is wrong with an agent.
type Trouble string

// The troubles, worst first.
const (
	TroubleSilent  Trouble = "silent"
	TroubleTwin    Trouble = "twin"
	TroubleProblem Trouble = "problem"
	TroubleClock   Trouble = "clock"
	TroubleBacklog Trouble = "backlog"
)

// Fleet counts agents.
type Fleet struct {
	Count    int             `json:"count"`
	Troubles map[Trouble]int `json:"troubles"`
	Versions map[string]int  `json:"versions"`
}
