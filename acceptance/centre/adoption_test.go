package centre_test

import (
	"context"
	"slices"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

const oldConsumer = "Q.OBS.CIMISS.A.0001.0044.R001"

// declareOld declares and binds classic queues as the programs of a running system do at each start.
func declareOld(t *testing.T, v lab.Access, key string, queues ...string) {
	t.Helper()
	ch := labtest.Channel(t, v.AMQP)
	labtest.Must(t, ch.ExchangeDeclare(lab.Exchange, "topic", true, false, false, false, nil))
	for _, queue := range queues {
		_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
		labtest.Must(t, err)
		labtest.Must(t, ch.QueueBind(queue, key, lab.Exchange, false, nil))
	}
}

func waiting(t *testing.T, v lab.Access, queue string) (messages, consumers int) {
	t.Helper()
	ch := labtest.Channel(t, v.AMQP)
	defer ch.Close()
	q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	labtest.Must(t, err)
	return q.Messages, q.Consumers
}

// TestAdoption follows docs/adoption.md in both tiers, there and back, while stations report.
func TestAdoption(t *testing.T) {
	t.Parallel()
	province, national := labtest.VhostOn(t, lab.Debian), labtest.Vhost(t)
	oldPrograms := func() {
		declareOld(t, province, "R.#", lab.UplinkQueue, lab.ProcessorQueue, lab.MonitorQueue)
		declareOld(t, national, "R.#.A.0001.#", oldConsumer)
	}
	shovel := func() {
		labtest.Must(t, lab.Done(province.API().DeclareShovel(province.Vhost(), "old", rabbithole.ShovelDefinition{
			SourceURI: rabbithole.URISet{province.AMQP}, SourceQueue: lab.UplinkQueue, AckMode: "on-confirm",
			DestinationURI: rabbithole.URISet{national.AMQP}, DestinationExchange: lab.Exchange,
		})))
	}
	oldPrograms()
	shovel()
	checker := sim.NewChecker(lab.ProcessorQueue, lab.MonitorQueue, oldConsumer)
	consume(t.Context(), checker, province, lab.ProcessorQueue, lab.MonitorQueue)
	consume(t.Context(), checker, national, oldConsumer)
	f := startFlow(t, province.AMQP, checker)
	f.goesOn("on the old system")

	const topic = "centre = 'BEFZ'\n[[topic]]\nname = 'OBS'\nprocessor = false\nnames.intake = 'Q.OBS.RELAY'\n"
	r := serve(t, relay, initialise(t, relay, topic+"uplink = false\n", province.Flags()...))
	nationalConfig := initialise(t, ingest, "", national.Flags()...)
	i := serve(t, ingest, nationalConfig)
	oldPrograms()
	f.goesOn("in the shadow run")

	config := initialise(t, relay, topic,
		slices.Concat(province.Flags(), []string{"--uplink-broker", national.AMQP, "--uplink-mode", "plain"})...)
	labtest.Must(t, r.Stop())
	fails(t, lab.UplinkQueue, relay, "run", "--config", config, "--state", t.TempDir(),
		"--http-listen", lab.Loopback(lab.FreePort()))
	labtest.Must(t, lab.Done(province.API().DeleteShovel(province.Vhost(), "old")))
	labtest.Eventually(t, "the Shovel to stop", func() bool {
		_, consumers := waiting(t, province, lab.UplinkQueue)
		return consumers == 0
	})
	r = serve(t, relay, config)
	f.goesOn("in plain mode")

	switchTo := func(mode string) {
		labtest.Run(t, relay, "init", "--config", config, "--uplink-mode", mode)
		labtest.Must(t, r.Stop())
		r = serve(t, relay, config)
		f.goesOn("in the mode " + mode)
	}
	repeats := f.Tally().Repeated
	labtest.Run(t, "metctl", "subscribe", "OLD", "--exchange", lab.Exchange, "--form", "cts2",
		"--config", nationalConfig)
	f.goesOn("by one way only")
	switchTo("bundles")
	oldPrograms()
	switchTo("plain")
	if now := f.Tally().Repeated; now >= repeats+stage { // A whole stage came by two ways.
		t.Errorf("the change to bundles and back made %d repeats", now-repeats)
	}

	parked := func(lane string) bool { n, _ := waiting(t, province, "Q.OBS.PARKED."+lane); return n > 0 }
	labtest.Must(t, r.Stop())
	for slices.ContainsFunc([]string{"URGENT", "1", "2", "3"}, parked) {
		r = serve(t, relay, config)
		f.goesOn("from the parking queues")
		labtest.Must(t, r.Stop())
	}
	shovel()
	f.goesOn("by the Shovel again")
	labtest.Must(t, i.Stop())
	labtest.Must(t, lab.Done(province.API().DeleteQueue(province.Vhost(), "Q.OBS.RELAY")))
	labtest.Must(t, lab.Done(national.API().DeleteQueue(national.Vhost(), lab.IngestQueue)))
	labtest.Must(t, lab.Done(national.API().DeleteExchange(national.Vhost(), "X.OBS.BUNDLES")))
	labtest.Must(t, lab.Done(national.API().DeletePolicy(national.Vhost(), "metrelay-OBS-unrouted")))
	oldPrograms()
	f.goesOn("after the way back")
	f.end()
}

func consume(ctx context.Context, checker *sim.Checker, v lab.Access, queues ...string) {
	for _, queue := range queues {
		go sim.Consume(ctx, v.AMQP, queue, func(d *amqp.Delivery) { checker.TickDelivery(queue, d) })
	}
}
