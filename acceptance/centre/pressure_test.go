package centre_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// pair starts both servers, and stations whose reports must reach a national subscriber.
func pair(t *testing.T, province, national lab.Access) (r, i *lab.Process, f *flow) {
	t.Helper()
	i = serve(t, ingest, initialise(t, ingest, "", national.Flags()...))
	r = serve(t, relay,
		initialise(t, relay, "centre = 'BEFZ'", append(province.Flags(), "--uplink-broker", national.AMQP)...))
	checker := sim.NewChecker(lab.MICAPSQueue)
	checker.Watch(t.Context(), national.AMQP)
	return r, i, startFlow(t, province.AMQP, checker)
}

// One broker is the province of one pair of tiers and the national centre of another, so each alarm presses both.
func TestBrokerAlarmsLoseNothing(t *testing.T) {
	t.Parallel()
	pressed := labtest.Cluster(t, lab.ClusterOptions{})
	second, err := pressed.NewVhost("second")
	labtest.Must(t, err)
	r, _, below := pair(t, pressed.Access, labtest.Vhost(t))
	_, i, above := pair(t, labtest.Vhost(t), second)
	for _, alarm := range []struct{ name, verb, on, off string }{
		{"memory alarm", "set_vm_memory_high_watermark", "0.0000001", "0.6"},
		{"disk alarm", "set_disk_free_limit", "100000GB", "50MB"},
	} {
		_, err := pressed.Nodes[0].Ctl(alarm.verb, alarm.on)
		labtest.Must(t, err)
		says(t, r, alarm.name)
		says(t, i, alarm.name)
		labtest.Eventually(t, "reports to wait in the province", func() bool {
			return above.Tally().Sent > above.Tally().Arrived+100
		})
		_, err = pressed.Nodes[0].Ctl(alarm.verb, alarm.off)
		labtest.Must(t, err)
		below.goesOn("after the " + alarm.name)
		above.goesOn("after the " + alarm.name)
	}
	below.end()
	above.end()
}

func TestAnAlarmStandsWhileTheBrokerIsAway(t *testing.T) {
	t.Parallel()
	v, link, address := labtest.Vhost(t), labtest.Link(t, lab.Shape{}), lab.Loopback(lab.FreePort())
	config := initialise(t, ingest, "", "--broker", link.Via(v.AMQP), "--management", v.Management)
	serve(t, ingest, config, "--http-listen", address)
	alarmed := func() bool {
		return strings.Contains(labtest.Try(t, "metctl", "status", "--server", "http://"+address).Stdout,
			"ALARM outage")
	}
	link.Cut()
	labtest.Eventually(t, "the alarm", alarmed)
	link.Restore()
	labtest.Eventually(t, "the alarm to end", func() bool { return !alarmed() })
}

func TestNoReaderHoldsUpAnother(t *testing.T) {
	t.Parallel()
	province, national := labtest.Vhost(t), labtest.Vhost(t)
	link := labtest.Link(t, lab.Shape{})
	serve(t, ingest, initialise(t, ingest, "", national.Flags()...))
	config := initialise(t, relay, "centre = 'BEFZ'",
		slices.Concat(province.Flags(), []string{"--uplink-broker", link.Via(national.AMQP)})...)
	labtest.Run(t, "metctl", "subscribe", "LOCAL", "--config", config)
	serve(t, relay, config)

	const count = 6000 // more than the largest prefetch, which is the uplink's 5,000
	all := sim.NewChecker(lab.MICAPSQueue, lab.ProcessorQueue, "Q.OBS.TO.LOCAL")
	send := func(first int, to lab.Access, queue string, holds int) {
		source := func(i int) *envelope.Report { return network().Surface(first + i) }
		labtest.Must(t, sim.Load{Source: source, Count: count, Checker: all}.Send(t.Context(), province.AMQP))
		labtest.Eventually(t, "every report in "+queue, func() bool {
			n, _ := waiting(t, to, queue)
			return n >= holds
		})
	}
	send(0, national, lab.MICAPSQueue, count) // Nobody reads the processor's queue.
	link.Cut()
	send(count, province, "Q.OBS.TO.LOCAL", 2*count)
	link.Restore()
	consume(t.Context(), all, province, lab.ProcessorQueue, "Q.OBS.TO.LOCAL")
	consume(t.Context(), all, national, lab.MICAPSQueue)
	labtest.Must(t, all.Await(t.Context(), labtest.Patience))
}

func TestTheAlarmForADeletedBindingSaysHowToFillTheGap(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	checker := sim.NewChecker(lab.MICAPSQueue)
	checker.Watch(t.Context(), l.National.AMQP)
	f := startFlow(t, l.Province.AMQP, checker)
	f.goesOn("at first")
	r, unbind := l.Province.Servers[0], labtest.Channel(t, l.Province.AMQP)
	labtest.Must(t, unbind.QueueUnbind(lab.UplinkQueue, "R.#", lab.Exchange, nil))
	says(t, r.Process, "has been put back")
	// On a busy machine the binding may go before the server's first look.
	command := strings.Replace(regexp.MustCompile(`replay --by .* --upstream`).FindString(r.Output()), "START", "1h", 1)
	f.stop.Store(true)
	labtest.Eventually(t, "the replay to fill the gap", func() bool {
		labtest.Run(t, "metctl", append(strings.Fields(command), "--server", r.HTTP)...)
		return checker.Await(t.Context(), time.Second) == nil
	})
	f.end()
}
