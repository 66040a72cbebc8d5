package monitor

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/alarm"
	"github.com/metrelay/metrelay/internal/broker"
	"github.com/metrelay/metrelay/internal/catalog"
	"github.com/metrelay/metrelay/internal/stations"
)

const rollPeriod = 2 * time.Second

// A Roll is the station list as its file now has it.
type Roll struct {
	path, encoding string
	catalog        *catalog.Catalog
	log            zerolog.Logger
	list           atomic.Pointer[stations.List]
	read           fileVersion
}

type fileVersion struct{ size, changed int64 }

// OpenRoll reads a station list. An empty path gives a roll with no list.
func OpenRoll(path, encoding string, c *catalog.Catalog, log zerolog.Logger) (*Roll, error) {
	r := &Roll{path: path, encoding: encoding, catalog: c, log: log}
	if path == "" {
		return r, nil
	}
	return r, r.load()
}

func (r *Roll) version() (v fileVersion) {
	if info, err := os.Stat(r.path); err == nil {
		v = fileVersion{info.Size(), info.ModTime().UnixNano()}
	}
	return v
}

func (r *Roll) load() error {
	r.read = r.version()
	list, err := stations.Read(r.path, r.encoding)
	if err != nil {
		return err
	}
	if err := list.CheckCodes(r.catalog); err != nil {
		return err
	}
	r.list.Store(list)
	r.logReading(list)
	return nil
}

// logReading tells what was concluded from the list's values, and how much was passed over.
func (r *Roll) logReading(list *stations.List) {
	rows, sheets := 0, 0
	for _, sheet := range list.Sheets() {
		rows += len(sheet.Skipped)
		if sheet.PassedOver != "" {
			sheets++
		}
		for _, column := range sheet.Columns {
			if column.Note != "" {
				r.log.Info().Str("file", r.path).Str("column", column.Heading).Msg("station list: " + column.Note)
			}
		}
	}
	r.log.Info().Str("file", r.path).Int("stations", len(list.All())).
		Int("skipped_rows", rows).Int("skipped_sheets", sheets).Msg("read the station list")
}

// List returns the list, or nil if there is none.
func (r *Roll) List() *stations.List { return r.list.Load() }

// Lookup gives filters a station's attribute.
func (r *Roll) Lookup(station, attribute string) string {
	return r.List().Attribute(station, attribute)
}

// Watch reads the file again once it has changed and come to rest, until ctx ends. A list with a mistake leaves the last good one in force.
func (r *Roll) Watch(ctx context.Context, alarms *alarm.Set) error {
	for before := r.read; r.path != "" && broker.Sleep(ctx, rollPeriod); {
		now := r.version()
		if now == before && now != r.read {
			if err := r.load(); err != nil {
				alarms.Raise("station-list", r.path, err.Error()+"; the list as it was before stays in force")
			} else {
				alarms.Clear("station-list", r.path)
			}
		}
		before = now
	}
	return nil
}
