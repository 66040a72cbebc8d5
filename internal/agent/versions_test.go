package agent

import (
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/agent/watch"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

const hourlyName = "Z_SURF_I_58847_20260301060000_O_AWS_FTM.txt"

func testAgent(t *testing.T) *agent {
	s := Defaults(t.TempDir())
	s.Sender, s.Centre = "58847", "BEFZ"
	labtest.Must(t, s.Broker.UnmarshalText([]byte("amqp://127.0.0.1:1")))
	a, err := newAgent(s, zerolog.Nop())
	labtest.Must(t, err)
	t.Cleanup(func() { a.spool.Close() })
	return a
}

// sendAt spools contents as if the clock read at, and returns the report as it is published.
func sendAt(t *testing.T, a *agent, contents string, at time.Time) *envelope.Report {
	t.Helper()
	entry, err := a.entry(Submission{File: watch.File{Name: hourlyName, Body: []byte(contents), Backlog: true}})
	labtest.Must(t, err)
	labtest.Must(t, entry.Report.Seal(at))
	_, err = a.spool.Add([]spool.Entry{entry})
	labtest.Must(t, err)
	items, err := a.spool.TakeBacklog(t.Context(), 1)
	labtest.Must(t, err)
	labtest.Must(t, a.spool.Confirm(items, at))
	return items[0].Report
}

func TestVersionsKeepTheirOrderWhenTheClockGoesBack(t *testing.T) {
	a, now := testAgent(t), time.Now()
	var sent []string
	identities := map[[16]byte]bool{}
	for i, contents := range []string{"A", "B", "A", "B"} {
		r := sendAt(t, a, contents, now.Add(-time.Duration(i)*time.Hour))
		sent, identities[r.Identity()] = append(sent, r.SendTime), true
		if revised := r.Get(envelope.RevisedHeader) != ""; revised != (i > 0) {
			t.Errorf("version %d has the headers %v", i+1, r.Extra)
		}
	}
	if !slices.IsSorted(sent) || len(slices.Compact(sent)) != 4 || len(identities) != 4 {
		t.Errorf("%d identities, sent at %v", len(identities), sent)
	}
}

func TestAVersionIsForgottenOnlyAfterTheCentreHasForgottenIt(t *testing.T) {
	for days, remembered := range map[int]bool{7: true, 9: false} {
		a, now := testAgent(t), time.Now()
		sendAt(t, a, "A", now)
		labtest.Must(t, a.spool.ForgetVersions(now.AddDate(0, 0, days)))
		if r := sendAt(t, a, "B", now); (r.Get(envelope.RevisedHeader) != "") != remembered {
			t.Errorf("after %d days: %v", days, r.Extra)
		}
	}
}
