package overflow

import (
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/record"
)

// The kinds of record that tell operators of an overflow, each under a subscription's name.
const (
	// BehindKind holds the time since which the subscriber is behind.
	BehindKind = "overflow"
	// SkippedKind holds a Skipped.
	SkippedKind = "skipped"
	// GapKind holds why the subscriber lacks past reports that the journal was to give it.
	GapKind = "gap"
)

// Skipped is the reports that a subscriber has missed because its overflow had no room. They arrived from From to To.
type Skipped struct {
	Count int       `json:"count"`
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
}

// skipAhead is how far a record of skipped reports reaches into the future, so that few skips need a write. Its count
// lags by as much at most.
const skipAhead = 5 * time.Second

// Notes writes those records.
type Notes struct {
	view    *record.View
	behind  func() (*map[string]time.Time, error)
	skipped func() (*map[string]Skipped, error)

	skipping  sync.Mutex
	uncounted map[string]int
}

// NewNotes returns the notes of a topic.
func NewNotes(view *record.View) *Notes {
	return &Notes{
		view: view, uncounted: map[string]int{},
		behind: record.ByName[time.Time](view, BehindKind), skipped: record.ByName[Skipped](view, SkippedKind),
	}
}

// NoteBehind records since when a subscriber's overflow holds reports, or with the zero time that it holds none.
// An earlier server's time stands.
func (n *Notes) NoteBehind(subscription string, since time.Time) error {
	behind, err := n.behind()
	if err != nil {
		return err
	}
	switch _, noted := (*behind)[subscription]; {
	case noted && since.IsZero():
		return n.view.Delete(BehindKind, subscription)
	case !noted && !since.IsZero():
		return record.Save(n.view, BehindKind, subscription, since.UTC())
	}
	return nil
}

// NoteSkipped returns nil once a durable record covers the period of some skipped reports.
func (n *Notes) NoteSkipped(subscription string, more Skipped) error {
	n.skipping.Lock()
	defer n.skipping.Unlock()
	stored, err := n.skipped()
	if err != nil {
		return err
	}
	s, noted := (*stored)[subscription]
	if noted && !more.From.Before(s.From) && more.To.Before(s.To) {
		if n.uncounted[subscription] == 0 {
			time.AfterFunc(skipAhead, func() { _ = n.count(subscription) }) // A failure leaves it for the next write.
		}
		n.uncounted[subscription] += more.Count
		return nil
	}
	if !noted || more.From.Before(s.From) {
		s.From = more.From.UTC().Truncate(time.Second)
	}
	s.To = time.Now().UTC().Add(skipAhead).Truncate(time.Second)
	s.Count += more.Count
	return n.saveSkipped(subscription, s)
}

// count adds the last skips to their record, unless an operator has ended it.
func (n *Notes) count(subscription string) error {
	n.skipping.Lock()
	defer n.skipping.Unlock()
	stored, err := n.skipped()
	if err != nil {
		return err
	}
	s, noted := (*stored)[subscription]
	if !noted || n.uncounted[subscription] == 0 {
		delete(n.uncounted, subscription)
		return nil
	}
	return n.saveSkipped(subscription, s)
}

func (n *Notes) saveSkipped(subscription string, s Skipped) error {
	s.Count += n.uncounted[subscription]
	err := record.Save(n.view, SkippedKind, subscription, s)
	if err == nil {
		delete(n.uncounted, subscription)
	}
	return err
}
