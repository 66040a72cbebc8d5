package topology_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/topology"
)

func obs() []topology.Topic { return []topology.Topic{{Name: "OBS"}} }

func apply(t *testing.T, v lab.Access, tier topology.Tier, topics []topology.Topic) *topology.Live {
	t.Helper()
	_, err := topology.Apply(v.API(), v.Vhost(), tier, topics)
	labtest.Must(t, err)
	return settled(t, v, tier, topics)
}

// settled fails unless the plan is empty.
func settled(t *testing.T, v lab.Access, tier topology.Tier, topics []topology.Topic) *topology.Live {
	t.Helper()
	live, err := topology.Read(v.API(), v.Vhost())
	labtest.Must(t, err)
	want, err := topology.Describe(tier, topics, live)
	labtest.Must(t, err)
	if plan := topology.Compare(want, live); len(plan.Changes)+len(plan.Conflicts) > 0 {
		t.Fatalf("still planned: %v %v", plan.Changes, plan.Conflicts)
	}
	return live
}

func publish(t *testing.T, ch *amqp.Channel, exchange, key string) {
	t.Helper()
	labtest.Must(t, ch.Confirm(false))
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Body: []byte("report")})
	labtest.Must(t, err)
	if !confirm.Wait() {
		t.Fatalf("%s refused %s", exchange, key)
	}
}

func get(t *testing.T, ch *amqp.Channel, queue string) (d amqp.Delivery) {
	t.Helper()
	labtest.Eventually(t, "a message in "+queue, func() (ok bool) {
		d, ok, _ = ch.Get(queue, false)
		return ok
	})
	return d
}

func TestNationalClosesTheBrokersTraps(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		live := apply(t, v, topology.National, obs())
		ch := labtest.Channel(t, v.AMQP)

		if q, _ := live.Queue("Q.OBS.TO.CIMISS"); (q.Type == topology.Quorum) != live.Version.AtLeast(4, 0) {
			t.Errorf("on %s the subscriber's queue is %s", live.Version, q.Type)
		}
		_, err := ch.QueueDeclare("Q.OBS.TO.CIMISS", true, false, false, false, nil)
		labtest.Must(t, err)

		publish(t, ch, "X.OBS", "no.such.key")
		get(t, ch, "Q.OBS.QUARANTINE")

		publish(t, ch, "X.OBS.OUT.CIMISS", "CIMISS")
		publish(t, ch, "X.OBS.BUNDLES", "B.BEHZ")
		_, err = ch.QueueDeclare("a consumer's own", true, false, false, false, nil)
		labtest.Must(t, err)
		publish(t, ch, "", "a consumer's own")
		for range 25 { // RabbitMQ 4 gives up after 21.
			for _, queue := range []string{"Q.OBS.TO.CIMISS", "Q.OBS.INGEST", "a consumer's own"} {
				labtest.Must(t, get(t, ch, queue).Reject(true))
			}
		}

		subscriptions, err := live.Subscriptions(obs()[0].Names(topology.National))
		labtest.Must(t, err)
		if len(subscriptions) != 2 || subscriptions[0].Form != "cts2" || subscriptions[1].Form != "raw" {
			t.Errorf("subscriptions: %+v", subscriptions)
		}
	})
}

func TestProvinceRoutesAndKeepsItsRetention(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		apply(t, v, topology.Province,
			[]topology.Topic{{Name: "OBS", JournalAge: settings.Duration(time.Hour), JournalSize: 1 << 30}})
		ch := labtest.Channel(t, v.AMQP)
		publish(t, ch, "X.OBS", "H.58847")
		publish(t, ch, "X.OBS", "R.58847.NATIONAL.SURF.A.0001.0044.R001")
		settled(t, v, topology.Province, obs())
		for queue, first := range map[string]string{
			"Q.OBS.Monitor": "H.", "Q.OBS.TO.BABJ": "R.", "Q.OBS.TO.Server": "R.",
		} {
			if key := get(t, ch, queue).RoutingKey; !strings.HasPrefix(key, first) {
				t.Errorf("%s first got %s", queue, key)
			}
		}
		// The broker itself must have picked each policy: it passes over one that has a key the queue lacks.
		for queue, policy := range map[string]string{
			"S.OBS.JOURNAL": "metrelay-OBS-journal", "Q.OBS.TO.Server": "metrelay-OBS-processor",
		} {
			labtest.Eventually(t, policy+" on "+queue, func() bool {
				q, err := v.API().GetQueue(v.Vhost(), queue)
				return err == nil && q.Policy == policy
			})
		}
		journal, err := v.API().GetPolicy(v.Vhost(), "metrelay-OBS-journal")
		labtest.Must(t, err)
		if journal.Definition["max-age"] != "3600s" || journal.Definition["max-length-bytes"] != float64(1<<30) {
			t.Errorf("retention: %v", journal.Definition)
		}
	})
}

func TestAnothersPolicyIsNeverDisplaced(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		theirs := rabbithole.Policy{
			Pattern:    `^(?!amq\.)`,
			ApplyTo:    "exchanges",
			Definition: rabbithole.PolicyDefinition{"message-ttl": 1},
		}
		labtest.Must(t, lab.Done(v.API().PutPolicy(v.Vhost(), "theirs", theirs)))
		_, err := topology.Apply(v.API(), v.Vhost(), topology.National, obs())
		if err == nil || !strings.Contains(err.Error(), `the policy theirs`) ||
			!strings.Contains(err.Error(), "alternate-exchange") {
			t.Fatalf("got %v", err)
		}
		if queues, _ := v.API().ListQueuesIn(v.Vhost()); len(queues) > 0 {
			t.Fatalf("a refused apply made %d queues", len(queues))
		}
		theirs.Definition["alternate-exchange"] = "X.OBS.UNROUTED"
		labtest.Must(t, lab.Done(v.API().PutPolicy(v.Vhost(), "theirs", theirs)))
		apply(t, v, topology.National, obs())
	})
}

func TestARunningSystemIsLeftAsItIs(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		ch := labtest.Channel(t, v.AMQP)
		declare := func() {
			labtest.Must(t, ch.ExchangeDeclare("X.OBS", "topic", true, false, false, false, nil))
			_, err := ch.QueueDeclare("Q.OBS.TO.CIMISS", true, false, false, false, nil)
			labtest.Must(t, err)
			labtest.Must(t, ch.QueueBind("Q.OBS.TO.CIMISS", "R.#", "X.OBS", false, nil))
		}
		declare()
		publish(t, ch, "X.OBS", "R.old")
		live := apply(t, v, topology.National, obs())
		declare()
		get(t, ch, "Q.OBS.TO.CIMISS")
		subscriptions, _ := live.Subscriptions(obs()[0].Names(topology.National))
		if len(subscriptions) > 0 || live.QuorumByDefault {
			t.Errorf("subscriptions %v, quorum by default %v", subscriptions, live.QuorumByDefault)
		}
	})
}

func TestARemovedDefaultSubscriptionStaysRemoved(t *testing.T) {
	t.Parallel()
	v := labtest.Vhost(t)
	for _, b := range apply(t, v, topology.National, obs()).Bindings {
		if b.Source == "X.OBS.STATE" && strings.Contains(b.RoutingKey, "MICAPS") {
			labtest.Must(t, lab.Done(v.API().DeleteBinding(v.Vhost(), b)))
		}
	}
	left, err := settled(t, v, topology.National, obs()).Subscriptions(obs()[0].Names(topology.National))
	if err != nil || len(left) != 1 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestAnExportImportsToTheSameTopology(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		live, err := topology.Read(v.API(), v.Vhost())
		labtest.Must(t, err)
		want, err := topology.Describe(topology.National, obs(), &topology.Live{Version: live.Version})
		labtest.Must(t, err)
		var file bytes.Buffer
		labtest.Must(t, want.Export(&file, v.Vhost()))
		if !json.Valid(file.Bytes()) {
			t.Fatal("not JSON")
		}
		labtest.Must(t, lab.Done(v.API().DeleteVhost(v.Vhost())))
		labtest.Must(t, lab.Done(http.Post(v.Management+"/api/definitions", "application/json", &file)))
		settled(t, v, topology.National, obs())
	})
}

func TestWhatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	current := topology.Version{Major: 4, Minor: 2}
	for _, c := range []struct {
		topic   topology.Topic
		version topology.Version
		want    string
	}{
		{topology.Topic{Name: "OBS"}, topology.Version{Major: 3, Minor: 8}, "feed that from this one by a Shovel"},
		{topology.Topic{Name: "X.OBS"}, current, "the topic of exchange X.OBS is OBS"},
		{topology.Topic{Name: "OBS", JournalSize: 20}, current, "journal_size is 20B"},
		{topology.Topic{Name: "OBS", JournalAge: 7}, current, "journal_age"},
		{
			topology.Topic{Name: "OBS", Overrides: topology.Names{Intake: "Q.OBS.TO.BABJ"}},
			current,
			"Q.OBS.TO.BABJ two jobs",
		},
	} {
		_, err := topology.Describe(topology.Province, []topology.Topic{c.topic}, &topology.Live{Version: c.version})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
