package monitor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

func TestWIGOSReportsCountAndRadarsOweNothing(t *testing.T) {
	at := hoursAgo(2)
	topic := national(t, "station,wigos\n54511,0-156-0-1\n54512,0-156-0-2\nZ9010,\n", []*journal.Entry{
		arrival("0-156-0-1", "BEPK", nationalHourly, at, time.Second),
		arrival("54512", "BEPK", nationalHourly, hoursAgo(50), time.Second),
		arrival("0-156-0-2", "BEPK", nationalHourly, at, time.Second),
	})
	for id, want := range map[string]int64{"54511": 1, "54512": 1, "Z9010": 0} {
		got, err := topic.Station(Query{Station: id, From: at, To: at.Add(time.Minute)})
		labtest.Must(t, err)
		if got.Expected != want || got.Arrived != want {
			t.Errorf("%s: %d of %d arrived, want %d of %d", id, got.Arrived, got.Expected, want, want)
		}
	}
}

func TestListIsCheckedAndItsReadingLogged(t *testing.T) {
	var log strings.Builder
	open := func(text string) error {
		path := filepath.Join(t.TempDir(), "list")
		labtest.Must(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := stationlist.Open(path, "", catalog.Builtin(), zerolog.New(&log))
		return err
	}
	err := open("station,data\n54511,A.0001.0044.R001\n54512,A.0001.0404.R001\n")
	if err == nil || !strings.Contains(err.Error(), "row 3: the catalog has no data code A.0001.0404.R001") {
		t.Errorf("an unknown code: %v", err)
	}
	labtest.Must(t, open("station,lat (dd.mm),lon (dd.mm)\n54511,39.48,116.28\n"))
	if !strings.Contains(log.String(), "read as degrees.minutes") {
		t.Errorf("the log has: %s", &log)
	}
}
