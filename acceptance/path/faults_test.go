package path

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// underLoad runs each fault while reports flow, waits for the flow to resume after each, and returns the repeats.
func underLoad(t *testing.T, l *lab.Lab, faults ...func()) int {
	t.Helper()
	return checkUnderLoad(t, l, national(t, l), faults...)
}

// checkUnderLoad is underLoad for a checker that already watches the national consumers.
func checkUnderLoad(t *testing.T, l *lab.Lab, c *sim.Checker, faults ...func()) int {
	t.Helper()
	var enough atomic.Bool
	done := make(chan error, 1)
	go func() {
		load := sim.Load{
			Source:  network(9).Surface,
			Count:   50_000,
			Rate:    300,
			Checker: c,
			Enough:  func(int) bool { return enough.Load() },
		}
		done <- load.Send(t.Context(), l.Province.AMQP)
	}()
	flows := func() {
		sent := c.Tally().Sent
		labtest.Eventually(t, "reports to flow", func() bool { return c.Tally().Arrived > sent+50 })
	}
	flows()
	for _, fault := range faults {
		fault()
		flows()
	}
	enough.Store(true)
	labtest.Must(t, labtest.Receive(t, "the stations to finish", done))
	repeats := allArrive(t, c)
	t.Logf("%+v", c.Tally())
	return repeats
}

func TestKillsAndACutLinkLoseNothing(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{Link: &lab.Shape{}})
	kill := func(s *lab.Server) func() {
		return func() {
			s.Kill()
			labtest.Must(t, s.Start())
		}
	}
	relay, ingest := l.Province.Servers[0], l.National.Servers[0]
	faults := []func(){kill(relay), kill(ingest), kill(relay), kill(ingest), func() {
		l.Link.Cut()
		ch := labtest.Channel(t, l.Province.AMQP)
		labtest.Eventually(t, "reports to be parked", func() bool { return waiting(t, ch, "Q.OBS.PARKED.1") > 0 })
		l.Link.Restore()
	}}
	// docs/limits.md allows 5,000 repeats at a consumer for each crash. National dispatch drops those that a
	// relay or the link causes, so only the two kills of the ingest count, at each of the two consumers.
	const bound = 2 * 2 * 5000
	// These go first, so that there are enough reports to pass the bound if a server sent them again.
	earlier, c := network(8), national(t, l)
	earlier.Start = earlier.Start.Add(-12 * time.Hour)
	labtest.Must(t, sim.Load{Source: earlier.Surface, Count: 11_000, Checker: c}.Send(t.Context(), l.Province.AMQP))
	if repeats := checkUnderLoad(t, l, c, faults...); repeats > bound {
		t.Errorf("%d repeats, over the bound of %d", repeats, bound)
	}
}

func standby(t *testing.T, tier *lab.Tier) *lab.Server {
	t.Helper()
	s, err := tier.StartServer()
	labtest.Must(t, err)
	says(t, s.Process, "standing by")
	return s
}

func TestACleanStopHandsOverWithNoRepeats(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	stop := func(tier *lab.Tier) func() {
		standby(t, tier)
		return func() { labtest.Must(t, tier.Servers[0].Stop()) }
	}
	if repeats := underLoad(t, l, stop(l.Province), stop(l.National)); repeats != 0 {
		t.Errorf("%d repeats", repeats)
	}
}

func TestAStandbyTakesOverFromAFrozenServerAndKnowsItsReports(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	standby(t, l.Province)
	standby(t, l.National)
	relay, ingest := l.Province.Servers[0], l.National.Servers[0]
	deliveries := consume(t, l.National.Access, lab.MICAPSQueue)
	source := network(10).Surface
	expect := func(i int) {
		t.Helper()
		if got := next(t, deliveries); got.FileName != source(i).FileName {
			t.Fatalf("got %s, want report %d", got.FileName, i)
		}
	}
	send(t, l.Province.Access, source(0))
	expect(0)
	labtest.Eventually(t, "the journal to hold it", func() bool {
		return strings.Contains(metctl(t, l.National.Access, "tail", "--since", "1h", "--count", "1"),
			source(0).FileName)
	})

	relay.Freeze()
	ingest.Freeze()
	send(t, l.Province.Access, source(0), source(1))
	expect(1)

	relay.Thaw()
	ingest.Thaw()
	for _, thawed := range []*lab.Server{relay, ingest} {
		labtest.Eventually(t, "the thawed server to stand by", func() bool {
			return strings.Count(thawed.Output(), "standing by") > 1
		})
	}
	send(t, l.Province.Access, source(1), source(2))
	expect(2)
}

func TestAfterAnOutageOfTheIngestFreshGoesBeforeOld(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	const old = 6000
	ingest, c, source := l.National.Servers[0], sim.NewChecker(lab.MICAPSQueue), network(17).Surface
	labtest.Must(t, ingest.Stop())
	// Bundles go straight to the intake, as a province's live lane would bring them.
	bundles := func(from, to int, lane string) {
		reports := make([]*envelope.Report, to-from)
		for i := range reports {
			reports[i] = sim.Source(source).In(lane)(from + i)
			c.Expect(reports[i].FileName, reports[i].Body, "", time.Now())
		}
		for part := range slices.Chunk(reports, 200) {
			publish(t, l.National.Access, "X.OBS.BUNDLES", bundle.Key(lab.Centre),
				bundle.Publishing(bundle.Pack(lab.Centre, part, bundle.ForLink)))
		}
	}
	bundles(0, old, envelope.LaneLive)
	bundles(old, old+1, envelope.LaneUrgent)
	deliveries := consume(t, l.National.Access, lab.MICAPSQueue)
	labtest.Must(t, ingest.Start())

	lanes, place := map[string]int{}, map[string]int{}
	for i := range old + 2 {
		d := labtest.Receive(t, "a report", deliveries)
		lane, _ := d.Headers["Lane"].(string)
		lanes[lane]++
		place[lane] = i
		if c.TickDelivery(lab.MICAPSQueue, &d); i == 0 {
			bundles(old+1, old+2, envelope.LaneLive)
		}
	}
	repeats := allArrive(t, c)
	if repeats != 0 || lanes[envelope.LaneLive] != 501 || lanes[envelope.LaneUrgent] != 1 ||
		max(place[envelope.LaneLive], place[envelope.LaneUrgent]) > old-1 {
		t.Errorf("%d repeats; the lanes had %v reports, and ended at %v", repeats, lanes, place)
	}
}

func TestAMissingQueueOfTheServersOwnIsMadeAgainAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	c, source := national(t, l), network(16).Surface
	for tier, queues := range map[*lab.Tier][]string{
		l.National: {"S.OBS.JOURNAL", "Q.OBS.QUARANTINE"}, l.Province: {"Q.OBS.QUARANTINE", "Q.OBS.PARKED.1"},
	} {
		for _, queue := range queues {
			_, err := labtest.Channel(t, tier.AMQP).QueueDelete(queue, false, false, false)
			labtest.Must(t, err)
		}
		publish(t, tier.Access, lab.Exchange, "R.x", amqp.Publishing{Body: []byte("garbage")})
	}
	mixed := func(i int) *envelope.Report {
		return sim.Source(source).In([]string{envelope.LaneLive, envelope.LaneBacklog}[i%2])(i)
	}
	labtest.Must(t, sim.Load{Source: mixed, Count: 200, Checker: c}.Send(t.Context(), l.Province.AMQP))
	if repeats := allArrive(t, c); repeats != 0 {
		t.Errorf("%d repeats", repeats)
	}
	quarantined(t, l.National.Access, 1)
	quarantined(t, l.Province.Access, 1)
	says(t, l.National.Servers[0].Process, "S.OBS.JOURNAL was missing")
	says(t, l.Province.Servers[0].Process, "Q.OBS.PARKED.1 was missing")
}

func TestAWarningPassesARadarFileThatIsBeingDispatched(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{Shovel: true})
	ingest, far := l.National.Servers[0], labtest.Link(t, lab.Shape{Rate: 8_000_000})
	restart(t, ingest, "--broker", far.Via(l.National.AMQP))
	deliveries := consume(t, l.National.Access, lab.MICAPSQueue)
	source := sim.Source(network(18).Surface)
	send(t, l.National.Access, source(0))
	next(t, deliveries)

	before, warning := far.Sent(), source.In(envelope.LaneUrgent)(1)
	send(t, l.National.Access, network(18).Noise(4_000_000)(0))
	labtest.Eventually(t, "its first copy to be under way", func() bool { return far.Sent() > before+200_000 })
	send(t, l.National.Access, warning)
	if got := next(t, deliveries); got.UUID != warning.UUID {
		t.Errorf("first came %s", got.FileName)
	}
}

func TestAServerStopsRatherThanShareItsQueue(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	relay, ingest := l.Province.Servers[0], l.National.Servers[0]
	labtest.Must(t, relay.Stop())
	consume(t, l.Province.Access, lab.UplinkQueue)
	labtest.Must(t, relay.Start())
	consume(t, l.National.Access, lab.IngestQueue)

	for server, remedy := range map[*lab.Server]string{
		relay: "set uplink under [topic.names]", ingest: "set intake under [topic.names]",
	} {
		says(t, server.Process, remedy)
		if err := server.Wait(labtest.Patience); err == nil || server.Running() {
			t.Errorf("%s did not fail: %v", server.Name, err)
		}
	}
}
