package uplink

import (
	"testing"
	"time"
)

func TestAFreshReportIsNotParkedWithTheOldOnesBeforeIt(t *testing.T) {
	l, now := newLine(), time.Now()
	l.add([]taken{{at: now.Add(-2 * time.Hour)}, {at: now.Add(-45 * time.Minute)}, {at: now}})
	if late := l.overflow(10, time.Hour); len(late) != 2 || len(l.waiting) != 1 || !l.waiting[0].at.Equal(now) {
		t.Errorf("parked %v and left %v", late, l.waiting)
	}
	if late := l.overflow(0, time.Hour); len(late) != 1 || len(l.waiting) != 0 {
		t.Errorf("a line that is too long: parked %v and left %v", late, l.waiting)
	}
}
