package sim

import (
	"testing"
	"time"
)

func TestCheckerFindsEachWayToGoWrong(t *testing.T) {
	t.Parallel()
	type delivery struct{ queue, name, uuid, body string }
	first, second := delivery{"A", "f", "u", "body"}, delivery{"B", "f", "u", "body"}
	for name, c := range map[string]struct {
		deliveries []delivery
		want       Tally
		fails      bool
	}{
		"delivered":         {[]delivery{first, second}, Tally{Sent: 1, Arrived: 1}, false},
		"repeated":          {[]delivery{first, second, first}, Tally{Sent: 1, Arrived: 1, Repeated: 1}, false},
		"withheld from one": {[]delivery{first, first}, Tally{Sent: 1, Repeated: 1}, true},
		"one bit changed":   {[]delivery{first, {"B", "f", "u", "bodx"}}, Tally{Sent: 1, Changed: 1}, true},
		"renamed":           {[]delivery{first, {"B", "g", "u", "body"}}, Tally{Sent: 1, Changed: 1}, true},
		"repeat with new UUID": {
			[]delivery{first, second, {"A", "f", "v", "body"}},
			Tally{Sent: 1, Arrived: 1, Repeated: 1, Disguised: 1},
			true,
		},
	} {
		checker := NewChecker("A", "B")
		checker.Expect("f", []byte("body"), "", time.Now())
		for _, d := range c.deliveries {
			checker.Tick(d.queue, d.name, d.uuid, []byte(d.body))
		}
		if err := checker.Await(t.Context(), 0); checker.Tally() != c.want || (err != nil) != c.fails {
			t.Errorf("%s: %+v, %v", name, checker.Tally(), err)
		}
	}
}

func TestPercentilesAreNeverFlattering(t *testing.T) {
	t.Parallel()
	l := Latencies{1, 2, 3, 100}
	if l.Percentile(50) != 2 || l.Percentile(76) != 100 || l.Percentile(100) != 100 || l.Within(3) != 75 ||
		l.Within(0) != 0 {
		t.Errorf("%d %d %d %v %v", l.Percentile(50), l.Percentile(76), l.Percentile(100), l.Within(3), l.Within(0))
	}
}
