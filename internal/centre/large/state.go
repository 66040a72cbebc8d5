// Package large follows the files that travel in pieces through a centre.
//
// Dispatch treats a piece as a report, but writes it to a stream of its own, so that large files push nothing out of
// the journal. A [Tracker] reads that stream. When all of a file's pieces have passed, it writes one entry to the
// journal, which says where they stand. By that entry a [Reader] gives them back, for a replay or a download.
package large

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
)

const (
	stateFormat = 1
	// stateKind is that of the entries in the stream of states, which is laid out as a journal.
	stateKind journal.Kind = "state"
	// lastWait is how long the newest state may take to come before the whole stream is read for it.
	lastWait = 300 * time.Millisecond
)

// A State is what a tracker has learnt. It is stored now and then, so that the next one reads few pieces again.
type State struct {
	Format int `json:"format"`
	// Read is the last entry of the stream of pieces that is counted.
	Read journal.Position `json:"read"`
	// Files are those of which only some pieces have passed, by their identity in hex.
	Files map[string]*File `json:"files"`
	// PassedOver counts, by subscription, the files that its filter matched although it takes none in pieces.
	PassedOver map[string]*Count `json:"passed_over"`
	// Untaken counts the files that no subscriber and no uplink took.
	Untaken *Count `json:"untaken,omitempty"`
	// NotSentUp counts those that stayed in a province because its uplink is in plain mode.
	NotSentUp *Count `json:"not_sent_up,omitempty"`
}

// A File is a large file on its way.
type File struct {
	envelope.Description
	Fetched bool `json:"fetched,omitempty"`
	// Offsets says where each piece stands in the stream, by its number. It is nil once all have passed.
	Offsets map[int]int64 `json:"offsets,omitempty"`
	// Given holds the pieces that each subscriber got.
	Given map[string]journal.Subset `json:"given,omitempty"`
	// Uplinked holds the pieces that the national centre has confirmed.
	Uplinked journal.Subset `json:"uplinked,omitempty"`
	// Moved is when a piece last passed.
	Moved time.Time `json:"moved"`
}

// A Count is some files, and the last of them.
type Count struct {
	Files    int       `json:"files"`
	Since    time.Time `json:"since"`
	Last     time.Time `json:"last"`
	FileName string    `json:"file_name"`
	UUID     string    `json:"uuid"`
}

func (c *Count) with(file *envelope.Report, now time.Time) *Count {
	next := Count{Files: 1, Since: now, Last: now, FileName: file.FileName, UUID: file.UUID}
	if c != nil {
		next.Files, next.Since = c.Files+1, c.Since
	}
	return &next
}

// ifRecent returns nil once the count's alarm is over.
func (c *Count) ifRecent() *Count {
	if c == nil || time.Since(c.Last) > noticeFor {
		return nil
	}
	return c
}

// LastState returns the state that was stored last, or an empty one.
func LastState(ctx context.Context, states journal.Journal) (*State, error) {
	soon, cancel := context.WithTimeout(ctx, lastWait)
	defer cancel()
	last, err := states.First(soon, journal.Newest())
	if err != nil || last.Kind != stateKind { // An empty stream gives no answer.
		last = nil
		_, err = states.Since(ctx, time.Time{}, func(e *journal.Entry) error {
			if e.Kind == stateKind {
				last = e
			}
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	return decodeState(last)
}

func decodeState(e *journal.Entry) (*State, error) {
	s := &State{Format: stateFormat, Files: map[string]*File{}, PassedOver: map[string]*Count{}}
	if e == nil {
		return s, nil
	}
	err := json.Unmarshal(e.Bundle, s)
	if s.Format > stateFormat {
		return nil, fmt.Errorf("the state of the large files has format %d, and this version reads format %d: "+
			"upgrade this program", s.Format, stateFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("the state of the large files is damaged: %w", err)
	}
	return s, nil
}

func (s *State) entry() (e *journal.Entry, err error) {
	e = journal.NewEntry(stateKind)
	e.Bundle, err = json.Marshal(s)
	return e, err
}
