package large

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/alarm"
)

// sampleFile is the identity of the stored state's one file, which has 3 of its 40 pieces.
const sampleFile = "87ba7a28d9db856797f0b8d5cec2421b"

func storedState(t *testing.T) (stored []byte, state *State) {
	stored, err := os.ReadFile("testdata/state-1.json")
	labtest.Must(t, err)
	state, err = decodeState(&journal.Entry{Bundle: stored})
	labtest.Must(t, err)
	return stored, state
}

func TestStoredStateIsReadAndANewerOneRefused(t *testing.T) {
	stored, s := storedState(t)
	f := s.Files[sampleFile]
	if s.Read.Offset != 41 || f.Offsets[3] != 41 || f.Given["RADAR"].Len() != 3 || f.Uplinked.Len() != 2 {
		t.Errorf("got %+v, with %+v", s, f)
	}
	if s.PassedOver["MDOS"].Files != 7 || s.Untaken.Files != 2 || s.NotSentUp.Files != 3 {
		t.Errorf("got the counts of %+v", s)
	}
	newer := bytes.Replace(stored, []byte(`"format": 1`), []byte(`"format": 2`), 1)
	if _, err := decodeState(&journal.Entry{Bundle: newer}); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func TestUnfinishedFileRaisesAnAlarmAfterAnHourAndForADay(t *testing.T) {
	_, state := storedState(t)
	state.Untaken, state.NotSentUp = nil, nil
	s := tracking{Tracker: &Tracker{}, state: state}
	alarms := alarm.Group{Set: alarm.NewSet(zerolog.Nop())}
	for _, step := range []struct {
		still          time.Duration
		overdue, alarm bool
	}{
		{59 * time.Minute, false, false},
		{61 * time.Minute, true, true},
		{26 * time.Hour, true, false},
	} {
		state.Files[sampleFile].Moved = time.Now().Add(-step.still)
		s.show(&alarms)
		files, _ := s.UnderWay()
		if len(files) != 1 || files[0].Overdue != step.overdue {
			t.Errorf("after %s the list is %+v", step.still, files)
		}
		raised := alarms.Set.List()
		if (len(raised) == 1 && strings.Contains(raised[0].Text, "from Z9591, with 3 of its 40")) != step.alarm {
			t.Errorf("after %s the alarms are %+v", step.still, raised)
		}
	}
}
