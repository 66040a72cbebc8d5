package stationlist

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/report/catalog"
)

const checkEvery = 2 * time.Second

// A Source is the station list as its file now has it.
type Source struct {
	// Path is the file's, or empty for none.
	Path string

	encoding string
	catalog  *catalog.Catalog
	log      zerolog.Logger
	list     atomic.Pointer[List]
	read     fileVersion
}

type fileVersion struct{ size, changed int64 }

// Open reads a station list. An empty path gives a source with no list.
func Open(path, encoding string, c *catalog.Catalog, log zerolog.Logger) (*Source, error) {
	s := &Source{Path: path, encoding: encoding, catalog: c, log: log}
	if path == "" {
		return s, nil
	}
	return s, s.load()
}

func (s *Source) version() (v fileVersion) {
	if info, err := os.Stat(s.Path); err == nil {
		v = fileVersion{info.Size(), info.ModTime().UnixNano()}
	}
	return v
}

func (s *Source) load() error {
	s.read = s.version()
	list, err := Read(s.Path, s.encoding)
	if err != nil {
		return err
	}
	if err := list.CheckCodes(s.catalog); err != nil {
		return err
	}
	s.list.Store(list)
	s.logReading(list)
	return nil
}

// logReading tells what was concluded from the list's values, and how much was passed over.
func (s *Source) logReading(list *List) {
	rows, sheets := 0, 0
	for _, sheet := range list.Sheets() {
		rows += len(sheet.Skipped)
		if sheet.PassedOver != "" {
			sheets++
		}
		for _, column := range sheet.Columns {
			if column.Note != "" {
				s.log.Info().Str("file", s.Path).Str("column", column.Heading).Msg("station list: " + column.Note)
			}
		}
	}
	s.log.Info().Str("file", s.Path).Int("stations", len(list.All())).
		Int("skipped_rows", rows).Int("skipped_sheets", sheets).Msg("read the station list")
}

// List returns the list, or nil if there is none.
func (s *Source) List() *List { return s.list.Load() }

// Lookup gives filters a station's attribute.
func (s *Source) Lookup(station, attribute string) string {
	return s.List().Attribute(station, attribute)
}

// Watch reads the file again once it has changed and come to rest, until ctx ends.
// A list with a mistake leaves the last good one in force.
func (s *Source) Watch(ctx context.Context, alarms *alarm.Set) error {
	for before := s.read; s.Path != ""; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(checkEvery):
		}
		now := s.version()
		if now == before && now != s.read {
			if err := s.load(); err != nil {
				alarms.Raise("station-list", s.Path, err.Error()+"; the list as it was before stays in force")
			} else {
				alarms.Clear("station-list", s.Path)
			}
		}
		before = now
	}
	return nil
}
