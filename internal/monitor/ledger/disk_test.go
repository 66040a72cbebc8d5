package ledger

import (
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/alarm"
)

func onSmallDisk(t *testing.T) (f *fixture, disk string) {
	t.Helper()
	f = newFixture(t)
	disk = labtest.SmallDisk(t, 16)
	f.Dir = filepath.Join(disk, "ledger")
	f.Alarms = alarm.NewSet(zerolog.Nop())
	return f, disk
}

func (f *fixture) awaitAlarms(count int) {
	f.Helper()
	labtest.Eventually(f.T, "the alarm to change", func() bool { return len(f.Alarms.List()) == count })
}

func TestALedgerWhoseDiskFillsAnswersAndCatchesUp(t *testing.T) {
	f, disk := onSmallDisk(t)
	reports := f.write(0, 20)
	l, _ := f.start()
	f.holds(l, reports)

	free := labtest.FillDisk(t, disk)
	labtest.Must(t, l.view(func(x *index) error {
		_, err := x.AsyncFlush()
		return err
	}))
	f.awaitAlarms(1)
	later := f.write(20, 20)
	f.holds(l, reports)
	if l.State().Following {
		t.Error("it claims to be at the journal's end")
	}

	free()
	f.awaitAlarms(0)
	f.holds(l, append(reports, later...))
}

func TestALedgerStartsOnAFullDisk(t *testing.T) {
	f, disk := onSmallDisk(t)
	reports := f.write(0, 20)
	free := labtest.FillDisk(t, disk)
	l, _ := f.start()
	f.awaitAlarms(1)
	if state := l.State(); state.Following || !state.Rebuilding {
		t.Errorf("it claims to know something: %+v", state)
	}

	free()
	f.awaitAlarms(0)
	f.holds(l, reports)
}
