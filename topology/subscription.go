package topology

import (
	"slices"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/program/settings"
)

// SubscriptionKind is the kind of record that holds a Subscription, under the subscription's name.
const SubscriptionKind = "subscription"

// SingleConsumer is the argument of a queue that serves one consumer at a time.
const SingleConsumer = "x-single-active-consumer"

// Subscription says which reports a consumer gets, in which form, and where. It has a Queue or an Exchange.
type Subscription struct {
	Name     string `json:"name"`
	Filter   string `json:"filter,omitempty"` // empty matches every report
	Form     string `json:"form"`             // raw, cts2 or batch
	Queue    string `json:"queue,omitempty"`
	Exchange string `json:"exchange,omitempty"`

	// With MaxAge or MaxLength the subscription is best effort: its queue drops what is older or beyond.
	MaxAge    settings.Duration `json:"max_age,omitempty"`
	MaxLength int               `json:"max_length,omitempty"`
	// UrgentFirst lets urgent reports pass those that wait in the queue.
	UrgentFirst bool `json:"urgent_first,omitempty"`
	// Large asks for files of over 15 MiB too, in pieces. Its queue serves one consumer at a time.
	Large bool `json:"large,omitempty"`
	// Deadline is the time from a report's SendTime within which it should be in the queue. It is only measured.
	Deadline settings.Duration `json:"deadline,omitempty"`
	// From is a past time since which the subscriber is also owed the journal's reports.
	From time.Time `json:"from,omitzero"`

	// Remote, in a province, asks for other provinces' reports as well.
	Remote bool `json:"remote,omitempty"`
	// Province, at the national centre, makes Name a province's centre and Filter what it may have.
	// It gets, in bundles, the part of that which it asks for.
	Province bool `json:"province,omitempty"`
}

// BestEffort reports whether the subscriber would rather lose reports than get them late.
func (s Subscription) BestEffort() bool { return s.MaxAge > 0 || s.MaxLength > 0 }

// PiecesSuffix ends the names of a province's second queue and exchange. The pieces of large files go by them, so
// that they hold up none of its reports.
const PiecesSuffix = "~pieces"

// ForPieces returns the subscription as pieces reach it.
func (s Subscription) ForPieces() Subscription {
	if s.Province {
		s.Name, s.Queue = s.Name+PiecesSuffix, s.Queue+PiecesSuffix
	}
	return s
}

// Ways are the subscription itself and, if that differs, [Subscription.ForPieces].
func (s Subscription) Ways() []Subscription { return slices.Compact([]Subscription{s, s.ForPieces()}) }

// Owns reports whether a subscription's queue was made for it, and so goes with it.
func (n Names) Owns(s Subscription) bool { return s.Province || s.Queue == n.Subscriber(s.Name) }

// AddSubscription adds a subscription's queue, exchange, binding and policy, but not its record.
func (t *Topology) AddSubscription(n Names, s Subscription, live *Live) {
	if s.Exchange == "" {
		for _, way := range s.Ways() {
			t.addWay(n, way, live)
		}
	}
}

func (t *Topology) addWay(n Names, s Subscription, live *Live) {
	t.addExchange(n.OutTo(s.Name), "fanout", false)
	t.bind(n.OutTo(s.Name), "queue", s.Queue, s.Name)
	var definition rabbithole.PolicyDefinition
	if s.Province {
		t.addQueue(s.Queue, Quorum)
		definition = live.slowPolicy()
	} else {
		definition = live.consumedPolicy(t.addConsumed(live, s.Queue))
	}
	if queue, _ := t.Queue(s.Queue); s.Large { // No policy can say this.
		queue.Arguments[SingleConsumer] = true
	}
	// When it is full, it refuses a report rather than drop its oldest. That report then waits in the overflow.
	definition["overflow"] = "reject-publish"
	if !s.BestEffort() && n.Owns(s) && !live.fedByOthers(n, s.Queue) {
		definition["max-length"], definition["max-length-bytes"] = queueLength, queueBytes
	}
	if s.MaxLength > 0 {
		definition["max-length"], definition["overflow"] = s.MaxLength, "drop-head"
	}
	if s.MaxAge > 0 {
		definition["message-ttl"] = time.Duration(s.MaxAge).Milliseconds()
	}
	t.addPolicy(n, "to-"+s.Name, "queues", priorityQueue, Exactly(s.Queue), definition)
}

// SubscriptionPolicy is the name of the policy on a subscription's queue.
func (n Names) SubscriptionPolicy(subscription string) string { return n.policy("to-" + subscription) }
