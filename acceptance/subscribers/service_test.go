package subscribers

import (
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestThePastMeetsThePresentWithNoGapAndNoRepeat(t *testing.T) {
	s := national(t)
	s.pass(reports("BEFZ", 0, 10))
	from := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(from)) // --from counts in whole seconds.
	s.pass(reports("BEFZ", 10, 200))
	var live errgroup.Group
	live.Go(func() error { return s.send(reports("BEFZ", 210, 600), 400) })
	s.metctl("subscribe", "--from", from.UTC().Format(time.RFC3339), "--filter", `IIIII < "58005"`, "LATE")
	labtest.Must(t, live.Wait())
	s.take("MICAPS", 600)
	labtest.Eventually(t, "it to catch up", func() bool {
		st := s.status("LATE")
		return st.BehindSince.IsZero() && st.Waiting >= 400
	})
	s.restart()
	s.pass(reports("BEFZ", 810, 10))
	s.gets("LATE", reports("BEFZ", 10, 810), func(r *envelope.Report) bool { return r.Station < "58005" })
}

func TestQualityOfService(t *testing.T) {
	s := national(t)
	s.metctl("subscribe", "--max-length", "5", "SHORT")
	s.metctl("subscribe", "--max-age", "1s", "FRESH")
	s.metctl("subscribe", "--deadline", "10m", "TIMED")
	priorities := lab.DefaultVersion() == lab.Current
	if priorities {
		s.metctl("subscribe", "--urgent-first", "WARN")
	} else {
		s.refuses("RabbitMQ 4", "subscribe", "--urgent-first", "WARN")
	}
	sent := reports("BEFZ", 0, 40)
	sent[0].SendTime, sent[39].Lane = envelope.FormatStamp(time.Now().Add(-time.Hour)), envelope.LaneUrgent
	s.pass(sent)

	labtest.Eventually(t, "the share within the deadline", func() bool {
		return strings.Contains(s.metctl("subscriptions"), "met by 39 of 40 (97.5%)")
	})
	if got := s.take("SHORT", 5); s.status("SHORT").Waiting > 0 || got[0] != "BEFZ-35" {
		t.Errorf("the short queue held %v", got)
	}
	if priorities {
		if got := s.take("WARN", 3); !slices.Contains(got, "BEFZ-39") {
			t.Errorf("the urgent report is not among %v", got)
		}
	}
	labtest.Eventually(t, "old reports to be dropped", func() bool { return s.status("FRESH").Waiting == 0 })
	if out := s.metctl("subscriptions", "--published"); !strings.Contains(out, "OBS    A.0001.0044.R001  40") {
		t.Errorf("the registry says:\n%s", out)
	}
}
