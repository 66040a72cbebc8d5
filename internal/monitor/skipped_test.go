package monitor

import (
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/overflow"
)

func TestTheAlarmForSkippedReportsSaysUntilWhenTheyCanBeFilled(t *testing.T) {
	now := time.Now().UTC().Truncate(time.Second)
	skipped := overflow.Skipped{Count: 7, From: now.Add(-2 * time.Hour), To: now}
	for _, c := range []struct {
		oldest       journal.Position
		maxAge, want string
	}{
		{
			journal.Position{Time: now.Add(-3 * time.Hour)},
			"8h",
			"until about " + now.Add(6*time.Hour).Format(time.RFC3339),
		},
		{journal.Position{Offset: 9, Time: now.Add(-3 * time.Hour)}, "7D", now.Add(time.Hour).Format(time.RFC3339)},
		{journal.Position{Offset: 9, Time: now.Add(-time.Hour)}, "7D", "in part only"},
		{journal.Position{Time: now.Add(-3 * time.Hour)}, "", "not known"},
	} {
		got := skippedText("OBS", "X", skipped, reachOf(c.oldest, c.maxAge, now), false)
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}
