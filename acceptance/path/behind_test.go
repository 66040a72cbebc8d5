package path

import (
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// whileMICAPSIsBehind sends reports that CIMISS must get at once, restarts the ingest, mends MICAPS's queue, and
// expects it to get each once.
func whileMICAPSIsBehind(t *testing.T, l *lab.Lab, trouble string, mend func()) {
	t.Helper()
	micaps, cimiss := sim.NewChecker(lab.MICAPSQueue), sim.NewChecker(lab.CIMISSQueue)
	cimiss.Watch(t.Context(), l.National.AMQP)
	load := func(seed uint64, count int) {
		source := network(seed).Surface
		reports := sim.Load{Count: count, Checker: cimiss, Source: func(i int) *envelope.Report {
			r := source(i)
			micaps.Expect(r.FileName, r.Body, "", time.Now())
			return r
		}}
		labtest.Must(t, reports.Send(t.Context(), l.Province.AMQP))
		allArrive(t, cimiss)
	}
	load(11, 1000)
	load(12, 500)
	ingest := l.National.Servers[0]
	says(t, ingest.Process, trouble)
	restart(t, ingest)
	load(13, 100)

	mend()
	micaps.Watch(t.Context(), l.National.AMQP)
	allArrive(t, micaps)
	says(t, ingest.Process, "cleared alarm=behind")
	load(14, 100)
	if repeats := allArrive(t, micaps) + allArrive(t, cimiss); repeats != 0 {
		t.Errorf("%d repeats", repeats)
	}
}

func TestAFullQueueHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	labtest.Must(t, lab.Done(l.National.API().PutPolicy(l.National.Vhost(), "small", rabbithole.Policy{
		Pattern:    "MICAPS",
		ApplyTo:    "queues",
		Priority:   1000,
		Definition: rabbithole.PolicyDefinition{"max-length": 300, "overflow": "reject-publish"},
	})))
	whileMICAPSIsBehind(t, l, "is full", func() {})
}

func TestASubscriberCatchesUpWithAFlowThatNeverPauses(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	ingest, ch := l.National.Servers[0], labtest.Channel(t, l.National.AMQP)
	// Over this link each step takes long enough for the next batch to be under way, as at national load.
	far := labtest.Link(t, lab.Shape{RTT: 30 * time.Millisecond})
	restart(t, ingest, "--broker", far.Via(l.National.AMQP))
	repeats := underLoad(t, l, func() {
		labtest.Eventually(t, "a copy to find no binding before the ingest puts it back", func() bool {
			labtest.Must(t, ch.QueueUnbind(lab.MICAPSQueue, "MICAPS", "X.OBS.OUT.MICAPS", nil))
			return strings.Contains(ingest.Output(), "is behind")
		})
		says(t, ingest.Process, "cleared alarm=behind")
	})
	if repeats != 0 {
		t.Errorf("%d repeats", repeats)
	}
}

func TestASubscribersDeletedExchangeIsMadeAgain(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	underLoad(t, l, func() {
		labtest.Must(t, labtest.Channel(t, l.National.AMQP).ExchangeDelete("X.OBS.OUT.MICAPS", false, false))
	})
	_, err := l.National.API().GetExchange(l.National.Vhost(), "X.OBS.OUT.MICAPS")
	labtest.Must(t, err)
}

func TestAMissingQueueHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	ch := labtest.Channel(t, l.National.AMQP)
	_, err := ch.QueueDelete(lab.MICAPSQueue, false, false, false)
	labtest.Must(t, err)
	whileMICAPSIsBehind(t, l, "is missing", func() {
		_, err := ch.QueueDeclare(lab.MICAPSQueue, true, false, false, false, nil)
		labtest.Must(t, err)
	})
}
