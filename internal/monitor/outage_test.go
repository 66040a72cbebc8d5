package monitor

import (
	"errors"
	"testing"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
)

func noOutage() Outage { return Outage{} }

func TestAnOutageStartsWhenTheCentreLastWorked(t *testing.T) {
	o := NewOutages(time.Time{})
	if got := o.Latest(); got != (Outage{}) {
		t.Errorf("at the start: %+v", got)
	}
	worked := time.Now().Add(-time.Minute)
	o.worked = worked
	if got := o.Latest(); got.Reason == "" || got.Since != worked {
		t.Errorf("after a minute with no check: %+v", got)
	}
	o.Checked(nil)
	if got := o.Latest(); got.Reason != "" || got.Since != worked || got.Ended.IsZero() {
		t.Errorf("after its end: %+v", got)
	}
	o.Checked(errors.New("refused"))
	if got := o.Latest(); got.Reason != "refused" || got.Since != worked {
		t.Errorf("straight after the first: %+v", got)
	}
}

func TestAServerThatWasStoppedBlamesNoAgentUnlessAnotherWasActive(t *testing.T) {
	stopped := time.Now().Add(-time.Hour)
	for active, want := range map[bool]api.Trouble{true: api.TroubleUnknown, false: api.TroubleSilent} {
		topic := &Topic{Outage: NewOutages(stopped).Latest, Active: func() bool { return active }}
		if got := topic.now().trouble(&ledger.Agent{Heard: stopped}); got != want {
			t.Errorf("active %v: got %q", active, got)
		}
	}
}

func TestAnAgentsTrouble(t *testing.T) {
	now := time.Now()
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	lasting := Outage{Since: ago(30), Reason: "away"}
	for name, c := range map[string]struct {
		heard     time.Time
		heartbeat envelope.Heartbeat
		outage    Outage
		want      api.Trouble
	}{
		"unheard for 4 minutes":        {heard: ago(4), want: api.TroubleSilent},
		"the same with a 5 min period": {heard: ago(4), heartbeat: envelope.Heartbeat{PeriodSeconds: 300}},
		"heard until an outage":        {heard: ago(31), outage: lasting, want: api.TroubleUnknown},
		"silent before an outage":      {heard: ago(40), outage: lasting, want: api.TroubleSilent},
		"just after an outage": {
			heard: ago(31), outage: Outage{Since: ago(30), Ended: ago(1)}, want: api.TroubleUnknown,
		},
		"long after an outage": {
			heard: ago(31), outage: Outage{Since: ago(30), Ended: ago(4)}, want: api.TroubleSilent,
		},
		"a file that is being written": {heard: now, heartbeat: envelope.Heartbeat{Clock: now, HeldSince: ago(1)}},
		"a file that stays cut": {
			heard: now, heartbeat: envelope.Heartbeat{Clock: now, HeldSince: ago(11)}, want: api.TroubleHeld,
		},
	} {
		got := moment{now, c.outage}.trouble(&ledger.Agent{Heartbeat: c.heartbeat, Heard: c.heard})
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatFellDueInAnOutageIsBlamedOnTheCentre(t *testing.T) {
	now := time.Now().Truncate(time.Hour).Add(30 * time.Minute)
	first := now.Add(-30 * time.Minute)
	// The times are 0, 10 and 20 minutes past the hour, and each is due 5 minutes later.
	s := &sheet{owed: &owed{}, every: 600, first: first.Unix(), all: 0b111, due: 0b111}
	s.Deadline = 5 * time.Minute
	for _, national := range []bool{false, true} {
		topic := &Topic{Ledger: &ledger.Ledger{Options: ledger.Options{National: national}}}
		var centre uint64
		during := moment{now, Outage{Since: first.Add(10 * time.Minute), Reason: "away"}}
		for _, b := range topic.blames(s, &outcome{owed: 0b111}, nil, 0, during) {
			if b.cause == api.CauseCentre {
				centre = b.times
			}
		}
		if centre != 0b110 {
			t.Errorf("national %v: the centre is blamed for the times %03b", national, centre)
		}
	}
}
