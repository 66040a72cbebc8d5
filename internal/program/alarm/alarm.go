// Package alarm holds what is wrong with a server right now. Any part raises
// and clears its own alarms; the page, the metrics and the webhook read them.
package alarm

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// An Alarm is one thing that needs an operator.
type Alarm struct {
	Kind    string    `json:"kind"`    // one of a few fixed words, such as "uplink"
	Subject string    `json:"subject"` // which topic, queue or station
	Text    string    `json:"text"`    // what is wrong, and the remedy
	Since   time.Time `json:"since"`
	// Stations are those that it is about and that may wake someone. The webhook posts it again when it gains one.
	Stations []string `json:"-"`
	// Quiet keeps it from the webhook.
	Quiet bool `json:"-"`

	news News
}

// ID is the alarm's kind and subject.
func (a Alarm) ID() [2]string { return [2]string{a.Kind, a.Subject} }

// A Set is the alarms that stand. It logs each change once.
type Set struct {
	log    zerolog.Logger
	mu     sync.Mutex
	raised map[[2]string]Alarm
}

// NewSet returns an empty set.
func NewSet(log zerolog.Logger) *Set {
	return &Set{log: log, raised: map[[2]string]Alarm{}}
}

// Raise raises an alarm, or rewrites the text of one that stands.
func (s *Set) Raise(kind, subject, text string) {
	s.Put(Alarm{Kind: kind, Subject: subject, Text: text})
}

// Put is Raise for a whole alarm, whose Since it sets.
func (s *Set) Put(a Alarm) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.raised[a.ID()]
	a.Since, a.news = cmp.Or(before.Since, time.Now().UTC()), before.news
	if a.news.Is(a.Text) {
		s.log.Warn().Str("alarm", a.Kind).Str("subject", a.Subject).Msg(a.Text)
	}
	s.raised[a.ID()] = a
}

// Clear ends an alarm, if it stands.
func (s *Set) Clear(kind, subject string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, stands := s.raised[[2]string{kind, subject}]; stands {
		delete(s.raised, [2]string{kind, subject})
		s.log.Info().Str("alarm", kind).Str("subject", subject).Msg("cleared")
	}
}

// List returns the alarms that stand, by kind and subject.
func (s *Set) List() []Alarm {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.raised), func(a, b Alarm) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject))
	})
}
