package api

// A Trouble is the first thing that is wrong with an agent.
type Trouble string

// The troubles.
const (
	TroubleSilent Trouble = "silent"
	// TroubleUnknown is an agent that could not be heard because of the centre's own outage.
	TroubleUnknown Trouble = "unknown"
	TroubleTwin    Trouble = "twin"
	TroubleProblem Trouble = "problem"
	TroubleHeld    Trouble = "held"
	TroubleClock   Trouble = "clock"
	TroubleBacklog Trouble = "backlog"
)

// Troubles lists them, worst first.
func Troubles() []Trouble {
	return []Trouble{
		TroubleSilent, TroubleUnknown, TroubleTwin, TroubleProblem, TroubleHeld, TroubleClock, TroubleBacklog,
	}
}

// Fleet counts agents.
type Fleet struct {
	Count    int             `json:"count"`
	Troubles map[Trouble]int `json:"troubles"`
	Versions map[string]int  `json:"versions"`
}
