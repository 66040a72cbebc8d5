package watch

import (
	"path/filepath"
	"sync"
)

// mostHints bounds the memory that a burst takes. A scan finds the rest.
const mostHints = 100_000

// events is what the system has said of a file since it was last written.
type events uint8

const (
	written events = 1 << iota // and not closed since
	closed
	renamed // to this name
)

// then adds what was said later.
func (e events) then(later events) events {
	switch {
	case later&written != 0:
		return later
	case later != 0:
		return e&^written | later
	}
	return e
}

// hints holds what events have said, for the taker and the scanner. Adding never blocks, so that the system's own
// queue of events does not overflow.
type hints struct {
	forTaker, forScanner chan struct{}

	mu     sync.Mutex
	order  []string
	events map[string]events // for each path in order
	news   news
}

// news is what the scanner needs to know of events.
type news struct {
	heard map[string]bool // folders that gave an event
	dirs  []string        // folders that appeared
	lost  bool            // events were lost
}

func (h *hints) init() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.forTaker, h.forScanner = make(chan struct{}, 1), make(chan struct{}, 1)
	h.events, h.news.heard = map[string]events{}, map[string]bool{}
}

func poke(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (h *hints) add(s sighting) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, listed := h.events[s.path]; !listed {
		if len(h.order) >= mostHints {
			h.news.lost = true
			return
		}
		h.order = append(h.order, s.path)
	}
	h.events[s.path] = h.events[s.path].then(s.events)
	h.news.heard[filepath.Dir(s.path)] = true
	poke(h.forTaker)
}

func (h *hints) next() (sighting, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.order) == 0 {
		return sighting{}, false
	}
	s := sighting{path: h.order[0], events: h.events[h.order[0]]}
	delete(h.events, s.path)
	if h.order = h.order[1:]; len(h.order) > 0 {
		poke(h.forTaker)
	}
	return s, true
}

func (h *hints) lose() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.news.lost = true
	poke(h.forScanner)
}

func (h *hints) addDir(path string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.news.dirs = append(h.news.dirs, path)
	poke(h.forScanner)
}

func (h *hints) takeNews() news {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := h.news
	h.news = news{heard: map[string]bool{}}
	return n
}
