package sim

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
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

func TestCheckerReadsBatches(t *testing.T) {
	t.Parallel()
	const (
		first  = `{"FileName":"f","UUID":"u","size":4}` + "\none\n"
		second = `{"FileName":"g","UUID":"v","size":3}` + "\ntwo"
	)
	for name, c := range map[string]struct {
		batch string
		want  Tally
	}{
		"whole":       {first + second, Tally{Sent: 2, Arrived: 2}},
		"cut short":   {first + second[:len(second)-1], Tally{Sent: 2, Arrived: 1, Changed: 1}},
		"a byte more": {first + second + "\n", Tally{Sent: 2, Arrived: 2, Changed: 1}},
		"empty":       {"", Tally{Sent: 2, Changed: 1}},
		"no UUID":     {first + `{"FileName":"g","size":3}` + "\ntwo", Tally{Sent: 2, Arrived: 2, Disguised: 1}},
	} {
		checker := NewChecker("A")
		checker.Expect("f", []byte("one\n"), "", time.Now())
		checker.Expect("g", []byte("two"), "", time.Now())
		checker.TickDelivery("A", &amqp.Delivery{Headers: amqp.Table{"Form": "batch"}, Body: []byte(c.batch)})
		if got := checker.Tally(); got != c.want {
			t.Errorf("%s: %+v", name, got)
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
