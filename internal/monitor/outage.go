package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// unconfirmedFor is how long the centre counts as working after its last check.
	unconfirmedFor = 10 * time.Second
	// afterOutage is how long senders have to catch up. Outages that are closer together count as one.
	afterOutage = 3 * time.Minute
)

// An Outage is a time in which a server did not know its centre to be taking reports.
type Outage struct {
	// Since is when the centre last worked. Ended is zero and Reason is set while the outage lasts.
	Since, Ended time.Time
	Reason       string
	// ownStop is set if it is only the time for which this server was stopped.
	ownStop bool
}

// within reports whether the outage lasts, or ended at most so long ago.
func (o Outage) within(d time.Duration, now time.Time) bool {
	return o.Reason != "" || now.Sub(o.Ended) <= d
}

// Outages finds a topic's outages from checks that come every few seconds. It is safe for concurrent use.
type Outages struct {
	mu      sync.Mutex
	worked  time.Time
	failure error
	last    Outage
}

// NewOutages counts the time since the server last saw the centre work, unless that is zero, as one that has ended.
func NewOutages(lastSeen time.Time) *Outages {
	o := &Outages{worked: time.Now()}
	if !lastSeen.IsZero() {
		o.last = Outage{Since: lastSeen, Ended: o.worked, ownStop: true}
	}
	return o
}

// Checked records that the topic has an active server whose broker takes messages, or else why not.
func (o *Outages) Checked(failure error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if now := time.Now(); failure == nil {
		if outage := o.latest(now); outage.Reason != "" {
			o.last = Outage{Since: outage.Since, Ended: now}
		}
		o.worked = now
	}
	o.failure = failure
}

// Latest returns the outage that lasts, or else the last, which is zero if there was none.
func (o *Outages) Latest() Outage {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.latest(time.Now())
}

func (o *Outages) latest(now time.Time) Outage {
	outage := Outage{Since: o.worked, Reason: "the broker does not answer, or the server's records are out of date"}
	if o.failure != nil {
		outage.Reason = o.failure.Error()
	} else if now.Sub(o.worked) <= unconfirmedFor {
		return o.last
	}
	if o.last.within(afterOutage, o.worked) {
		outage.Since = o.last.Since
	}
	return outage
}

// A Condition says whether a server's figures are current.
type Condition struct {
	// Outage says why no server is known to be passing reports, if so, and Since is when one last was.
	Outage string    `json:"outage,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Following is set while the ledger reads the journal's end.
	Following bool `json:"following"`
}

// Condition needs no broker.
func (t *Topic) Condition() Condition {
	c := Condition{Following: t.Ledger.State().Following}
	if outage := t.Outage(); outage.Reason != "" {
		c.Outage, c.Since = outage.Reason, outage.Since.UTC()
	}
	return c
}

// watchOutages raises its alarm on a standby too, since every other alarm may have ended with the lease.
func (t *Topic) watchOutages(ctx context.Context) error {
	for broker.Sleep(ctx, time.Second) {
		if reason := t.Outage().Reason; reason != "" {
			t.Alarms.Raise("outage", t.Names.Topic, "no server is known to be passing reports: "+reason)
		} else {
			t.Alarms.Clear("outage", t.Names.Topic)
		}
	}
	return nil
}
