package subscribers

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// getsInBatches checks that a subscriber's next batches hold exactly some reports, and returns how many they were.
func (s site) getsInBatches(name string, want []*envelope.Report) (batches int) {
	s.Helper()
	lacking := map[string][]byte{}
	for _, r := range want {
		lacking[r.FileName] = r.Body
	}
	labtest.Must(s, s.Do(func(ch *amqp.Channel) error {
		deliveries, err := ch.Consume("Q.OBS.TO."+name, "test", false, false, false, false, nil)
		for ; err == nil && len(lacking) > 0; batches++ {
			d := labtest.Receive(s, fmt.Sprintf("%d more reports for %s", len(lacking), name), deliveries)
			got, err := envelope.Unpack(&d)
			if err != nil || d.Headers["Form"] != "batch" {
				s.Fatalf("a message with %v: %v", d.Headers, err)
			}
			for _, r := range got {
				if !slices.Equal(r.Body, lacking[r.FileName]) || r.IngestTime == "" {
					s.Fatalf("%s is a repeat, or changed: %+v", r.FileName, r.Header)
				}
				delete(lacking, r.FileName)
			}
		}
		return cmp.Or(err, ch.Cancel("test", false), ch.Ack(uint64(batches), true), ch.Close())
	}))
	return batches
}

func TestBatchesComeLiveFromTheOverflowAndFromTheJournal(t *testing.T) {
	s := national(t)
	s.metctl("subscribe", "--form", "batch", "MANY")
	s.pass(reports("BEFZ", 0, 1))
	s.getsInBatches("MANY", reports("BEFZ", 0, 1))

	s.deleteQueue("Q.OBS.TO.MANY")
	s.pass(reports("BEFZ", 1, 1000))
	s.says("MANY is behind")
	s.declareQueue("Q.OBS.TO.MANY", nil)
	fromOverflow := s.getsInBatches("MANY", reports("BEFZ", 1, 1000))

	from := time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)
	labtest.Run(t, "metctl", "replay", "--server", s.http, "--by", "arrival", "--from", from, "--queue", "MANY")
	replayed := s.getsInBatches("MANY", reports("BEFZ", 0, 1001))

	s.metctl("subscribe", "--form", "batch", "--from", from, "LATE")
	past := s.getsInBatches("LATE", reports("BEFZ", 0, 1001))
	if max(fromOverflow, replayed, past) > 50 {
		t.Errorf("1,000 reports took %d, %d and %d batches", fromOverflow, replayed, past)
	}
}

func TestAnExchangeTakesNoBatches(t *testing.T) {
	s := national(t)
	s.refuses("cannot go with --exchange", "subscribe", "--form", "batch", "--exchange", "amq.topic", "THEIRS")
	s.refuses("is not raw, cts2 or batch", "subscribe", "--form", "batches", "MANY")
}
