package large

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/centre/store"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/topology"
)

const (
	// saveEvery bounds what the next tracker reads again.
	saveEvery = 2 * time.Second
	// A file that has not moved for forgetAfter is forgotten, as is the stillest of more than mostFiles.
	forgetAfter = 7 * 24 * time.Hour
	mostFiles   = 5000
)

// Subscribers are those of the topic's dispatch.
type Subscribers interface {
	// GivePiece returns once a subscriber is sure to get a piece. If it has no room for it, GivePiece reports false,
	// and has recorded that it skipped a report that arrived at a time.
	GivePiece(
		ctx context.Context, to broker.Client, subscription string, piece *envelope.Report, arrived time.Time,
	) (bool, error)
	// NoteGap records why a subscriber lacks a file.
	NoteGap(subscription, why string) error
}

// A Tracker serves one topic. Set its fields, then call Run under the topic's lease.
type Tracker struct {
	Names    topology.Names
	Endpoint broker.Endpoint
	// Uplinked says that the pieces go on to the national centre.
	Uplinked bool
	Routes   func() (*routing.Routes, error)
	// Seen reports whether the journal holds a report of that identity. In doubt it says no.
	Seen        func(r *envelope.Report, identity [16]byte) bool
	Subscribers Subscribers
	Alarms      *alarm.Set
	Log         zerolog.Logger

	underWay atomic.Pointer[[]Progress]
}

// A tracking is one session of a tracker.
type tracking struct {
	*Tracker
	store   store.Store
	state   *State
	changed bool
}

func (t *Tracker) stream(name string) journal.Journal {
	return journal.Journal{Endpoint: t.Endpoint, Stream: name}
}

// Run follows the pieces until ctx ends.
func (t *Tracker) Run(ctx context.Context) error {
	alarms := alarm.Group{Set: t.Alarms}
	defer alarms.Show(nil)
	return broker.Retry(ctx, t.Log, func(ctx context.Context) error {
		defer t.underWay.Store(nil)
		client, err := t.Endpoint.Connect(ctx, 1)
		if err != nil {
			return err
		}
		s := &tracking{Tracker: t, store: store.Store{Client: client, Names: t.Names, Alarms: t.Alarms, Log: t.Log}}
		if s.state, err = LastState(ctx, t.stream(t.Names.FileStates)); err != nil {
			return err
		}
		reader, err := s.resume(ctx)
		for s.changed = true; err == nil; {
			s.forgetOld()
			if err = s.save(ctx); err == nil {
				s.show(&alarms)
				err = s.readSome(ctx, reader)
			}
		}
		return err
	})
}

// resume goes on after the state's last entry. If a power cut or the limits have taken that, it goes by the time.
func (s *tracking) resume(ctx context.Context) (*journal.Reader, error) {
	pieces, read := s.stream(s.Names.PieceStream), s.state.Read
	if read.ID == "" {
		return pieces.Read(ctx, journal.Oldest())
	}
	end, err := pieces.Mark(ctx)
	if err == nil {
		err = pieces.Check(ctx, read, end)
	}
	if errors.Is(err, journal.ErrGone) {
		return pieces.Read(ctx, journal.AtTime(read.Time.Add(-time.Hour)))
	}
	if err != nil {
		return nil, err
	}
	return pieces.Read(ctx, journal.AtOffset(read.Offset+1))
}

// readSome counts what comes within saveEvery.
func (s *tracking) readSome(ctx context.Context, reader *journal.Reader) error {
	period, cancel := context.WithTimeout(ctx, saveEvery)
	defer cancel()
	for {
		entries, err := reader.Next(period)
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			return nil
		}
		if err != nil {
			return err
		}
		for _, e := range entries {
			if err := s.count(ctx, e); err != nil {
				return err
			}
			s.state.Read, s.changed = e.Position, true
		}
	}
}

func (s *tracking) count(ctx context.Context, e *journal.Entry) error {
	pieces, _, err := e.Headers()
	if err != nil {
		s.Log.Error().Msgf("%v in %s; its file will be shown as unfinished", err, s.Names.PieceStream)
		return nil
	}
	for _, piece := range pieces {
		whole := piece.Whole()
		identity := whole.Identity()
		id := hex.EncodeToString(identity[:])
		f := cmp.Or(s.state.Files[id], &File{Description: whole.Describe(), Fetched: e.Fetched})
		f.Moved, s.state.Files[id] = e.Time, f
		if e.Kind == journal.Uplinked {
			err = s.countUplinked(ctx, f, piece)
		} else {
			err = s.countDelivered(ctx, f, piece, e)
		}
		if err != nil {
			return err
		}
		if f.Offsets == nil && f.Uplinked == nil {
			delete(s.state.Files, id)
		}
	}
	return nil
}

func (s *tracking) countUplinked(ctx context.Context, f *File, piece *envelope.Report) error {
	if f.Uplinked = f.Uplinked.With(piece.PieceNumber()); f.Uplinked.Len() < piece.Pieces() {
		return nil
	}
	f.Uplinked = nil
	return s.write(ctx, s.Names.Journal, journal.NewEntry(journal.Uplinked, piece.Whole()))
}

func (s *tracking) countDelivered(ctx context.Context, f *File, piece *envelope.Report, e *journal.Entry) error {
	if f.Offsets == nil {
		f.Offsets = map[int]int64{}
	}
	if f.Given == nil {
		f.Given = map[string]journal.Subset{}
	}
	f.Offsets[piece.PieceNumber()] = e.Offset
	for _, name := range e.Given {
		f.Given[name] = f.Given[name].With(piece.PieceNumber())
	}
	if len(f.Offsets) < piece.Pieces() {
		return nil
	}
	return s.finish(ctx, f, piece.Whole())
}

// finish sees that each subscriber that wants a file has all of it, and then writes the file to the journal.
func (s *tracking) finish(ctx context.Context, f *File, whole *envelope.Report) error {
	routes, err := s.Routes()
	if err != nil {
		return err
	}
	offsets := make([]int64, whole.Pieces())
	for number := range offsets {
		offsets[number] = f.Offsets[number]
	}
	e := journal.NewEntry(journal.Large, whole)
	e.Fetched, e.Pieces = f.Fetched, offsets
	taken, now := s.Uplinked && !f.Fetched, e.Time
	for _, route := range routes.List {
		switch {
		case f.Fetched && !route.Remote:
		case route.Wants(whole):
			taken = true
			if err := s.giveMissing(ctx, route.Name, f.Given[route.Name], whole, e); err != nil {
				return err
			}
		case route.PassesOver(whole):
			s.state.PassedOver[route.Name] = s.state.PassedOver[route.Name].with(whole, now)
		}
	}
	maps.DeleteFunc(s.state.PassedOver, func(name string, _ *Count) bool {
		return !slices.ContainsFunc(routes.List, func(r *routing.Route) bool { return r.Name == name && !r.Large })
	})
	if !taken {
		s.state.Untaken = s.state.Untaken.with(whole, now)
	}
	if s.Names.Uplink != "" && !s.Uplinked && !f.Fetched {
		s.state.NotSentUp = s.state.NotSentUp.with(whole, now)
	}
	f.Offsets, f.Given = nil, nil
	if s.Seen(whole, whole.Identity()) { // The last tracker wrote it, and saved no state.
		return nil
	}
	return s.write(ctx, s.Names.Journal, e)
}

// giveMissing serves a subscriber that was made, or changed its filter, while the file was on its way.
func (s *tracking) giveMissing(
	ctx context.Context, name string, given journal.Subset, whole *envelope.Report, e *journal.Entry,
) error {
	reader := NewReader(ctx, s.stream(s.Names.PieceStream), whole, e.Pieces)
	defer reader.Close()
	for number := range e.Pieces {
		if given.Has(number) {
			continue
		}
		piece, err := reader.Piece(number)
		if errors.Is(err, ErrGone) {
			return s.Subscribers.NoteGap(name, err.Error())
		}
		if err != nil {
			return err
		}
		if kept, err := s.Subscribers.GivePiece(ctx, s.store.Client, name, piece, e.Time); !kept || err != nil {
			return err
		}
	}
	return nil
}

func (s *tracking) forgetOld() {
	files := s.state.Files
	maps.DeleteFunc(files, func(_ string, f *File) bool {
		// A repeat of a piece can pass just after its file is finished.
		whole, err := f.Report(nil)
		if err == nil && time.Since(f.Moved) > time.Minute && s.Seen(whole, whole.Identity()) {
			f.Offsets, f.Given = nil, nil
		}
		return time.Since(f.Moved) > forgetAfter || f.Offsets == nil && f.Uplinked == nil
	})
	if len(files) > mostFiles {
		ids := slices.SortedFunc(maps.Keys(files), func(a, b string) int {
			return files[b].Moved.Compare(files[a].Moved)
		})
		for _, id := range ids[mostFiles:] {
			s.Log.Error().Msgf("over %d large files are unfinished, so %s is no longer followed",
				mostFiles, files[id].FileName)
			delete(files, id)
		}
	}
	s.state.Untaken, s.state.NotSentUp = s.state.Untaken.ifRecent(), s.state.NotSentUp.ifRecent()
}

func (s *tracking) save(ctx context.Context) error {
	if !s.changed {
		return nil
	}
	s.changed = false
	e, err := s.state.entry()
	if err != nil {
		return err
	}
	return s.write(ctx, s.Names.FileStates, e)
}

func (s *tracking) write(ctx context.Context, stream string, e *journal.Entry) error {
	msgs, err := journal.Messages(stream, e)
	if err != nil {
		return err
	}
	return s.store.Put(ctx, msgs...)
}
