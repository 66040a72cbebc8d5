package path

import (
	"slices"
	"testing"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func TestAfterAPauseFreshGoesBeforeOldAndHourlyBeforeBulk(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{Link: &lab.Shape{Rate: 4_000_000, RTT: 20 * time.Millisecond}})
	metctl(t, l.Province.Access, "uplink", "pause")
	says(t, l.Province.Servers[0].Process, "the uplink is paused")

	radar, hourly, warning := network(15).Radar(2_000_000)(0), network(15).Surface(0),
		sim.Source(network(15).Surface).In(envelope.LaneUrgent)(1)
	send(t, l.Province.Access, radar, hourly, warning)
	ch := labtest.Channel(t, l.Province.AMQP)
	labtest.Eventually(t, "each to be parked", func() bool {
		return waiting(t, ch, "Q.OBS.PARKED.URGENT")+waiting(t, ch, "Q.OBS.PARKED.1")+waiting(t, ch,
			"Q.OBS.PARKED.3") == 3
	})
	deliveries := consume(t, l.National.Access, lab.MICAPSQueue)
	metctl(t, l.Province.Access, "uplink", "resume")

	lanes := []string{next(t, deliveries).Lane, next(t, deliveries).Lane}
	fresh := network(15).Surface(2)
	send(t, l.Province.Access, fresh)
	slices.Sort(lanes)
	order := []string{next(t, deliveries).UUID, next(t, deliveries).UUID}
	if !slices.Equal(lanes, []string{envelope.LaneBacklog, envelope.LaneUrgent}) ||
		!slices.Equal(order, []string{fresh.UUID, radar.UUID}) {
		t.Errorf("first came the lanes %v, then %v; want %s before the radar's %s",
			lanes, order, fresh.UUID, radar.UUID)
	}
}

func TestTheUplinkUsesItsBackupAndReturns(t *testing.T) {
	t.Parallel()
	l, backup := labtest.Lab(t, lab.Options{Link: &lab.Shape{}}), labtest.Link(t, lab.Shape{})
	relay := l.Province.Servers[0]
	restart(t, relay, "--uplink-backup", backup.Via(l.National.AMQP))
	repeats := underLoad(t, l, func() {
		l.Link.Cut()
		says(t, relay.Process, "backup address")
	}, func() {
		before := l.Link.Sent()
		l.Link.Restore()
		labtest.Eventually(t, "reports on the first link again", func() bool { return l.Link.Sent() > before+20_000 })
		backup.Cut()
	})
	if repeats != 0 || backup.Sent() < 5000 {
		t.Errorf("%d repeats, and %d bytes by the backup", repeats, backup.Sent())
	}
}
