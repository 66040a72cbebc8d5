package subscribers

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/internal/rabbit/record"
)

func all(*envelope.Report) bool { return true }

func (s site) says(text string) {
	s.Helper()
	labtest.Eventually(s, "the server to say "+text, func() bool { return strings.Contains(s.server.Output(), text) })
}

func (s site) alarms() string { return labtest.Try(s, "metctl", "status", "--server", s.http).Stdout }

func (s site) deleteQueue(queue string) {
	_, err := labtest.Channel(s, s.AMQP).QueueDelete(queue, false, false, false)
	labtest.Must(s, err)
}

func (s site) declareQueue(queue string, arguments amqp.Table) {
	_, err := labtest.Channel(s, s.AMQP).QueueDeclare(queue, true, false, false, false, arguments)
	labtest.Must(s, err)
}

func (s site) awaitCaughtUp(name string) {
	s.Helper()
	labtest.Eventually(s, name+" to catch up", func() bool { return s.status(name).BehindSince.IsZero() })
}

func TestAQueueThatIsGoneForLongerThanTheJournalHoldsMissesNothing(t *testing.T) {
	t.Parallel()
	vhost, config := labtest.Vhost(t), filepath.Join(t.TempDir(), "small.toml")
	labtest.Must(t, os.WriteFile(config, []byte("[[topic]]\nname = 'OBS'\njournal_size = '64MiB'\n"), 0o600))
	labtest.Run(t, "metctl",
		append([]string{"topology", "apply", "--tier", "national", "--config", config}, vhost.Flags()...)...)
	s := open(t, vhost, "national", "--config", config)
	s.metctl("unsubscribe", "CIMISS")
	s.deleteQueue(lab.MICAPSQueue)
	checker, network := sim.NewChecker(lab.MICAPSQueue), sim.Network{
		Seed: 1, Stations: 600, Start: time.Now(), Step: time.Hour,
	}
	labtest.Must(t, sim.Load{Source: network.Noise(400_000), Count: 600, Checker: checker}.Send(t.Context(), s.AMQP))
	labtest.Eventually(t, "all to be dispatched", func() bool {
		q, _ := s.Queue(lab.IngestQueue)
		return q.Messages == 0
	})
	s.restart()
	labtest.Eventually(t, "the alarm", func() bool {
		return strings.Contains(s.alarms(), "is missing; its reports wait")
	})

	s.declareQueue(lab.MICAPSQueue, nil)
	checker.Watch(t.Context(), s.AMQP)
	labtest.Must(t, checker.Await(t.Context(), labtest.Patience))
	s.awaitCaughtUp("MICAPS")
}

func TestOnlyAQueueThatDispatchAloneFeedsIsBounded(t *testing.T) {
	s := national(t)
	s.declareQueue("theirs", nil)
	s.declareQueue("Q.OBS.TO.BOTH", nil)
	labtest.Must(t, labtest.Channel(t, s.AMQP).QueueBind("Q.OBS.TO.BOTH", "R.#", lab.Exchange, false, nil))
	s.metctl("subscribe", "--queue", "theirs", "THEIRS")
	s.metctl("subscribe", "BOTH")
	s.metctl("subscribe", "--max-age", "1m", "FRESH")
	s.metctl("subscribe", "--province", "BEHZ")
	for name, bounded := range map[string]bool{
		"MICAPS": true, "BEHZ": true, "THEIRS": false, "BOTH": false, "FRESH": false,
	} {
		policy, err := s.API().GetPolicy(s.Vhost(), "metrelay-OBS-to-"+name)
		labtest.Must(t, err)
		limits := policy.Definition
		if (limits["max-length"] != nil) != bounded || (limits["max-length-bytes"] != nil) != bounded {
			t.Errorf("%s has the policy %v", name, limits)
		}
	}
}

func TestWarningsLeaveTheOverflowFirst(t *testing.T) {
	s := national(t)
	s.metctl("subscribe", "LATE")
	s.deleteQueue("Q.OBS.TO.LATE")
	sent := reports("BEFZ", 0, 300)
	sent[299].Lane = envelope.LaneUrgent
	s.pass(sent)
	labtest.Must(t, s.server.Stop())
	s.declareQueue("Q.OBS.TO.LATE", nil)
	labtest.Must(t, s.server.Start())
	got := s.take("LATE", len(sent))
	if got[0] != sent[299].FileName || len(slices.Compact(slices.Sorted(slices.Values(got)))) != 300 {
		t.Errorf("got %v", got)
	}
}

func TestSkippedReportsAreCountedUntilTheirReplayIsRun(t *testing.T) {
	s := national(t, "--overflow-size", "1B")
	for _, name := range []string{"FILLS", "FORGETS"} {
		s.metctl("subscribe", name)
		s.deleteQueue("Q.OBS.TO." + name)
	}
	s.pass(reports("BEFZ", 0, 1))
	s.says("have no more room")
	s.pass(reports("BEFZ", 1, 20))
	labtest.Eventually(t, "the count", func() bool {
		return strings.Contains(s.alarms(), "FILLS has skipped 20 reports")
	})
	s.restart()
	var command string
	labtest.Eventually(t, "the alarm after a restart", func() bool {
		command = regexp.MustCompile(`until about \S+: metctl (replay .* --queue FILLS)`).FindString(s.alarms())
		return command != ""
	})

	s.declareQueue("Q.OBS.TO.FILLS", nil)
	s.take("FILLS", 1)
	time.Sleep(time.Until(s.status("FILLS").Skipped.To))
	labtest.Run(t, "metctl", append(strings.Fields(command)[4:], "--server", s.http)...)
	labtest.Eventually(t, "its alarm to end", func() bool { return !strings.Contains(s.alarms(), "FILLS has skipped") })
	got := s.take("FILLS", s.status("FILLS").Waiting)
	for _, r := range reports("BEFZ", 1, 20) {
		if !slices.Contains(got, r.FileName) {
			t.Errorf("the replay lacks %s", r.FileName)
		}
	}
	if s.status("FORGETS").Skipped == nil {
		t.Error("the other's record has ended too")
	}
	s.metctl("subscribe", "--forget-skipped", "FORGETS")
	labtest.Eventually(t, "the other alarm to end", func() bool { return !strings.Contains(s.alarms(), "has skipped") })
}

func TestReportsAreHeldWhileAFiltersColumnIsMissing(t *testing.T) {
	list := filepath.Join(t.TempDir(), "stations.csv")
	withRiver := []byte("station,river\n58001,Min\n58002,Jiulong\n")
	labtest.Must(t, os.WriteFile(list, withRiver, 0o600))
	s := national(t, "--stations", list)
	s.metctl("subscribe", "--stations", list, "--filter", `station.river == "Min"`, "RIVER")
	labtest.Must(t, os.WriteFile(list, []byte("station,basin\n58001,Min\n58002,Jiulong\n"), 0o600))
	s.says(`no column "river"`)
	s.pass(reports("BEFZ", 0, 30))
	s.restart()
	s.pass(reports("BEFZ", 30, 30))

	labtest.Must(t, os.WriteFile(list, withRiver, 0o600))
	s.gets("RIVER", reports("BEFZ", 0, 60), func(r *envelope.Report) bool { return r.Station == "58001" })
	s.says("cleared alarm=filter")
}

func TestAnExchangeThatRefusesIsTriedWithOneReport(t *testing.T) {
	s := national(t)
	ch := labtest.Channel(t, s.AMQP)
	labtest.Must(t, ch.ExchangeDeclare("X.THEIRS", "fanout", true, false, false, false, nil))
	for _, queue := range []string{"Q.OBS.TO.FULL", "Q.OBS.TO.OTHER"} {
		s.declareQueue(queue, amqp.Table{"x-queue-type": "classic"})
		labtest.Must(t, ch.QueueBind(queue, "", "X.THEIRS", false, nil))
	}
	labtest.Must(t, lab.Done(s.API().PutPolicy(s.Vhost(), "full", rabbithole.Policy{
		Pattern: "FULL", ApplyTo: "queues",
		Definition: rabbithole.PolicyDefinition{"max-length": 0, "overflow": "reject-publish"},
	})))
	s.metctl("subscribe", "--exchange", "X.THEIRS", "THEIRS")
	s.pass(reports("BEFZ", 0, 1))
	s.says("THEIRS is behind")
	s.pass(reports("BEFZ", 1, 200))
	if other, err := s.Queue("Q.OBS.TO.OTHER"); err != nil || other.Messages > 15 {
		t.Errorf("the other queue has had %d tries: %v", other.Messages, err)
	}
	labtest.Must(t, lab.Done(s.API().DeletePolicy(s.Vhost(), "full")))
	s.gets("FULL", reports("BEFZ", 0, 201), all)
}

func TestUnsubscribingTakesTheOverflowAlong(t *testing.T) {
	s := national(t)
	s.metctl("subscribe", "GONE")
	s.deleteQueue("Q.OBS.TO.GONE")
	s.pass(reports("BEFZ", 0, 5))
	s.says("GONE is behind")
	s.refuses("still owed", "unsubscribe", "GONE")
	labtest.Must(t, s.server.Stop())
	s.says("cleared alarm=behind")
	address, err := settings.ParseURL(s.AMQP)
	labtest.Must(t, err)
	store := record.Store{
		API:      &management.Client{Client: s.API(), VHost: s.Vhost()},
		Endpoint: broker.Endpoint{URLs: settings.URLs{address}}, Exchange: "X.OBS.STATE", Control: "X.OBS.CONTROL",
	}
	labtest.Must(t, store.Delete(overflow.BehindKind, "GONE")) // A server may have failed to write it.
	s.refuses("still owed", "unsubscribe", "GONE")
	s.metctl("unsubscribe", "--yes", "GONE")
	if _, err := s.Queue("Q.OBS.OVERFLOW.GONE"); err == nil {
		t.Error("its overflow is left")
	}
}

func TestAReplayToAnExchangePassesTheKeysThatNobodyHasBound(t *testing.T) {
	s := national(t)
	ch := labtest.Channel(t, s.AMQP)
	labtest.Must(t, ch.ExchangeDeclare("X.THEIRS", "topic", true, false, false, false, nil))
	s.metctl("subscribe", "--exchange", "X.THEIRS", "THEIRS")
	s.pass(reports("BEFZ", 0, 5))
	labtest.Run(t, "metctl", "replay", "--server", s.http, "--by", "arrival", "--from", "1h", "--queue", "THEIRS")
}
