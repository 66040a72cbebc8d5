package watch

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// mostListed bounds the held files that a status names.
const mostListed = 50

// Held is a file that cannot be sent yet.
type Held struct {
	Path   string    `json:"path"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"unchanged_since"`
}

// Status is what the watcher has not sent.
type Status struct {
	Held      int    `json:"held"`
	HeldFiles []Held `json:"held_files,omitempty"` // the oldest of them
	Left      int    `json:"left"`                 // files that were already old at the first start
}

type state struct {
	sync.Mutex
	Status
}

// Status may be called at any time.
func (w *Watcher) Status() Status {
	w.state.Lock()
	defer w.state.Unlock()
	return w.state.Status
}

// review finds the candidates that are due for another look, and shows those that are held.
func (t *taker) review() {
	now := time.Now()
	var held []Held
	for path, c := range t.pending {
		if !c.due.After(now) {
			t.due = append(t.due, path)
		}
		if c.reason == "" {
			continue
		}
		held = append(held, Held{path, c.reason, c.changed.UTC()})
		if !c.logged && now.Sub(c.changed) > t.Settle {
			c.logged = true
			t.Log.Warn().Str("file", path).Msg("held: " + c.reason)
		}
	}
	slices.Sort(t.due)
	slices.SortFunc(held, func(a, b Held) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Path, b.Path)) })
	t.shown = len(held) > 0
	t.state.Lock()
	defer t.state.Unlock()
	t.state.Held, t.state.HeldFiles = len(held), slices.Clone(held[:min(len(held), mostListed)])
}
