package replay

import (
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

func TestReplayPassesDamageAndHoldsWhatItFiltersOut(t *testing.T) {
	const code = "A.0001.0044.R001"
	at := time.Date(2026, 3, 1, 6, 0, 0, 0, time.UTC)
	arrival := func(station string) *journal.Entry {
		r := &envelope.Report{Key: "R.X", Body: []byte(station)}
		r.Header = envelope.Header{
			Code:     code,
			Station:  station,
			Centre:   "BEFZ",
			FileName: "x",
			OTime:    envelope.FormatOTime(at),
		}
		labtest.Must(t, r.Seal(at))
		return journal.NewEntry(journal.Delivered, r)
	}
	damaged := arrival("58003")
	damaged.Bundle = damaged.Bundle[:20]
	p := &Replayer{Catalog: catalog.Builtin(), Stations: &stationlist.Source{}, Log: zerolog.Nop()}
	s, err := p.newSelection(api.Replay{Stations: []string{"58001"}, Wanted: []api.Gap{
		{Station: "58001", Code: code, Time: at}, {Station: "58002", Code: code, Time: at},
	}}, "")
	labtest.Must(t, err)
	picked := slices.Concat(s.pick(arrival("58001")), s.pick(arrival("58002")), s.pick(damaged))
	if len(picked) != 1 || !s.found[keyOf(s.Wanted[1])] || s.unreadable != 1 {
		t.Errorf("picked %d, found %v, passed %d", len(picked), s.found, s.unreadable)
	}
}
