package monitor

import (
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/api"
)

func TestAConsumerThatFinishesNothingForFiveMinutesRaisesAnAlarm(t *testing.T) {
	start := time.Date(2027, 1, 2, 8, 0, 0, 0, time.UTC)
	var queues Queues
	for minute := range 7 {
		next := Queues{Time: start.Add(time.Duration(minute) * time.Minute), Queues: []Queue{
			{Name: "STUCK", Role: api.RoleSubscriber, Waiting: 39 * min(minute, 1), Consumers: 1},
			{Name: "SLOW", Role: api.RoleSubscriber, Waiting: 100 * minute, finished: int64(minute)},
			{Name: "IDLE", Role: api.RoleProcessor},
			{Name: "QUARANTINE", Role: api.RoleQuarantine, Waiting: 1},
		}}
		next.noteStalls(queues)
		if queues = next; minute < 6 && len(queues.stallAlarms()) > 0 {
			t.Errorf("after %d minutes: %+v", minute, queues.stallAlarms())
		}
	}
	const want = "39 messages wait in STUCK, and none has been acknowledged since 2027-01-02T08:01:00Z"
	if got := queues.stallAlarms(); len(got) != 1 || !strings.Contains(got[0].Text, want) {
		t.Errorf("got %+v", got)
	}
}
