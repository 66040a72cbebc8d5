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

func TestAnUpgradeFromTheReleaseLosesNothing(t *testing.T) {
	t.Parallel()
	released := labtest.Released(t, "provincial-relay", "national-ingest", "metctl")
	l, err := lab.New(t.TempDir(), released, labtest.Vhost(t), labtest.Vhost(t), lab.Options{Link: &lab.Shape{}})
	labtest.Must(t, err)
	t.Cleanup(l.Close)
	labtest.Must(t, l.Start())
	relay, ingest := l.Province.Servers[0], l.National.Servers[0]
	const late = "Q.OBS.TO.LATE"
	cimiss, everyone := sim.NewChecker(lab.CIMISSQueue), sim.NewChecker(lab.MICAPSQueue, late)
	cimiss.Watch(t.Context(), l.National.AMQP)
	load := func(seed uint64) {
		reports := sim.Load{Count: 1500, Checker: cimiss, Source: func(i int) *envelope.Report {
			r := network(seed).Surface(i)
			everyone.Expect(r.FileName, r.Body, "", time.Now())
			return r
		}}
		labtest.Must(t, reports.Send(t.Context(), l.Province.AMQP))
	}

	// MICAPS falls behind, LATE gets stuck in its start from the past, and bundles are parked.
	labtest.Must(t, lab.Done(l.National.API().PutPolicy(l.National.Vhost(), "small", rabbithole.Policy{
		Pattern: `TO\.(MICAPS|LATE)`, ApplyTo: "queues", Priority: 1000,
		Definition: rabbithole.PolicyDefinition{"max-length": 100, "overflow": "reject-publish", "delivery-limit": -1},
	})))
	for _, seed := range []uint64{31, 32} {
		load(seed)
		allArrive(t, cimiss)
	}
	labtest.Must(t,
		released.Run("metctl", append([]string{"subscribe", "--from", "1h", "LATE"}, l.National.Flags()...)...))
	says(t, ingest.Process, "MICAPS is behind")
	says(t, ingest.Process, "LATE is behind")
	l.Link.Cut()
	load(33)
	ch := labtest.Channel(t, l.Province.AMQP)
	labtest.Eventually(t, "bundles to be parked", func() bool { return waiting(t, ch, "Q.OBS.PARKED.1") > 0 })

	// The manual's steps: the national centre first, each server and then its topology.
	for _, tier := range []struct {
		*lab.Tier
		name, program string
	}{{l.National, "national", "national-ingest"}, {l.Province, "province", "provincial-relay"}} {
		tier.Servers[0].Path = labtest.Program(t, tier.program)
		restart(t, tier.Servers[0])
		metctl(t, tier.Access, "topology", "apply", "--tier", tier.name)
	}
	for _, name := range []string{"MICAPS", "LATE"} {
		says(t, ingest.Process, "what "+name+" was owed from the journal is now in its overflow")
	}
	l.Link.Restore()
	everyone.Watch(t.Context(), l.National.AMQP)
	load(34)
	allArrive(t, cimiss)
	allArrive(t, everyone)

	restart(t, ingest)
	load(35)
	repeats := allArrive(t, everyone)
	if repeats != 0 || strings.Count(ingest.Output(), "was owed from the journal") != 2 {
		t.Errorf("%d repeats; the servers said:\n%s\n%s", repeats, ingest.Tail(), relay.Tail())
	}
}
