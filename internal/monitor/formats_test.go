package monitor

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestStoredDayIsReadAndANewerOneRefused(t *testing.T) {
	stored, err := os.ReadFile("testdata/day-1.bin")
	labtest.Must(t, err)
	d, err := decodeDay(stored)
	labtest.Must(t, err)
	var got api.Counts
	reader := dayReader{rowOf: func(station, centre, code string) *api.Counts {
		return map[string]*api.Counts{"58847 BEFZ " + nationalHourly: &got}[station+" "+centre+" "+code]
	}}
	labtest.Must(t, reader.add(d))
	want := (api.Counts{Arrived: 23, OnTime: 21, Missing: 1, Corrected: 2, Repeated: 3, Local: 24, LocalOnTime: 22})
	if got != want || utc(d.start).Format(time.DateOnly) != "2027-01-01" {
		t.Errorf("got %+v on %s", got, utc(d.start))
	}
	stored[0] = 2
	if _, err := decodeDay(stored); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}
