package overflow

import (
	"testing"

	"github.com/metrelay/metrelay/internal/report/bundle"
)

func TestPastReportsLeaveRoomForNewOnes(t *testing.T) {
	budget := NewBudget(1000)
	budget.add("stopped", 600)
	history := New(budget, bundle.ForLink, "history")
	for history.HasSpare() {
		budget.add("history", 10)
	}
	if used, room := budget.usage(); used != 800 || room != 200 {
		t.Errorf("%d bytes are used and %d left", used, room)
	}
}

func TestTheBrokersFiguresCorrectTheCount(t *testing.T) {
	budget := NewBudget(1000)
	for _, queue := range []string{"emptied", "deleted", "unmeasured"} {
		budget.add(queue, 100)
	}
	budget.correct(map[string]*int64{"emptied": new(int64(0)), "unmeasured": nil, "found": new(int64(7))}, 50)
	if used, room := budget.usage(); used != 107 || room != 50 {
		t.Errorf("%d bytes are used and %d left", used, room)
	}
}
