package path

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func TestAReportArrivesAsItWasSent(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	tail := labtest.Start(t, "metctl", append([]string{"tail", "--count", "1"}, l.National.Flags()...)...)
	says(t, tail, "watching")
	sent := network(1).Surface(0)
	sent.Extra, sent.Properties = amqp.Table{"QC": "passed", "Flags": int32(5)}, &envelope.Properties{AppID: "isos"}
	largest := network(1).Radar(envelope.MaxBody)(0)
	send(t, l.Province.Access, sent, largest)

	for _, queue := range []string{lab.CIMISSQueue, lab.MICAPSQueue} {
		deliveries := consume(t, l.National.Access, queue)
		got := next(t, deliveries)
		if got.RelayTime < got.SendTime || got.IngestTime < got.RelayTime {
			t.Errorf("%s: the times are %s, %s, %s", queue, got.SendTime, got.RelayTime, got.IngestTime)
		}
		if got.RelayTime, got.IngestTime = "", ""; !reflect.DeepEqual(got, sent) {
			t.Errorf("%s: got %+v, want %+v", queue, got, sent)
		}
		if got = next(t, deliveries); !bytes.Equal(got.Body, largest.Body) || got.Lane != envelope.LaneBacklog {
			t.Errorf("%s: the largest report came with %d bytes, as %s", queue, len(got.Body), got.Lane)
		}
	}
	says(t, tail, sent.FileName)
	labtest.Must(t, tail.Wait(labtest.Patience))
}

func TestARepeatIsDroppedButNoCorrectionOrResend(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	deliveries := consume(t, l.National.Access, lab.MICAPSQueue)
	again := func(change func(*envelope.Report)) *envelope.Report {
		r := network(2).Surface(0) // It has a new UUID each time.
		change(r)
		return r
	}
	same := func(*envelope.Report) {}
	first, correction := again(same), again(func(r *envelope.Report) { r.BBB = "CCA" })
	resend := again(func(r *envelope.Report) { r.Resend = r.SendTime })
	expect := func(want *envelope.Report) {
		t.Helper()
		if got := next(t, deliveries); got.UUID != want.UUID {
			t.Fatalf("got %+v, want %+v", got.Header, want.Header)
		}
	}
	send(t, l.Province.Access, first, again(same), correction)
	expect(first)
	expect(correction)

	restart(t, l.National.Servers[0])
	send(t, l.Province.Access, again(same), resend)
	expect(resend)
}

// readAsCIMISS redeclares its queue with no arguments, and trusts the first ";" and three headers.
func readAsCIMISS(t *testing.T, from lab.Access, queue string, want *envelope.Report) {
	t.Helper()
	ch := labtest.Channel(t, from.AMQP)
	_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
	labtest.Must(t, err)
	labtest.Must(t, ch.Qos(5, 0, false))
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	labtest.Must(t, err)
	d := labtest.Receive(t, "a report", deliveries)
	prefix, body, _ := bytes.Cut(d.Body, []byte(";"))
	if !bytes.Equal(body, want.Body) || !bytes.HasPrefix(prefix, []byte("Ver=3,")) {
		t.Errorf("the body is %q", d.Body)
	}
	for name, value := range map[string]string{
		"FileName": want.FileName, "CCCC": want.Centre, "SendTime": want.SendTime,
	} {
		inPrefix := regexp.MustCompile(`,` + name + `=([^,]*)`).FindSubmatch(prefix)
		if d.Headers[name] != value || inPrefix == nil || strings.ReplaceAll(string(inPrefix[1]), "%2C", ",") != value {
			t.Errorf("%s is %q in the headers and %q in the prefix; want %q", name, d.Headers[name], inPrefix, value)
		}
	}
	labtest.Must(t, d.Ack(false))
}

func awkward(t *testing.T) *envelope.Report {
	r := network(3).Surface(0)
	r.FileName, r.Body = "W_kp-NMHS,MET.bin", []byte("BUFR;with a semicolon;7777")
	labtest.Must(t, r.Seal(time.Now()))
	return r
}

func TestCIMISSReadsItsQueue(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	r := awkward(t)
	send(t, l.Province.Access, r)
	readAsCIMISS(t, l.National.Access, lab.CIMISSQueue, r)
}

func TestPlainModeFeedsANationalCentreWithNoIngest(t *testing.T) {
	t.Parallel()
	l, old := labtest.Lab(t, lab.Options{}), labtest.Vhost(t)
	const queue = "Q.OBS.CIMISS.A.0001.0044.R001"
	ch := labtest.Channel(t, old.AMQP)
	labtest.Must(t, ch.ExchangeDeclare("X.OLD", "topic", true, false, false, false, nil))
	_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
	labtest.Must(t, err)
	labtest.Must(t, ch.QueueBind(queue, "R.BEFZ.*.A.0001.0044.R001", "X.OLD", false, nil))

	relay, r := l.Province.Servers[0], awkward(t)
	restart(t, relay, "--uplink-broker", old.AMQP)
	send(t, l.Province.Access, r)
	says(t, relay.Process, `set mode = "plain"`)

	restart(t, relay, "--uplink-mode", "plain", "--uplink-exchange", "X.OLD", "--uplink-key", "R.{CCCC}.{IIIII}.{TYPE}")
	readAsCIMISS(t, old, queue, r)
	send(t, l.Province.Access, network(3).Radar(100)(0))
	labtest.Eventually(t, "what nobody there has bound to be in quarantine", func() bool {
		return strings.Contains(metctl(t, l.Province.Access, "quarantine", "list"), "no queue is bound")
	})
}

func TestTheIngestTakesSingleReportsFromAShovelAndAnOlderClient(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{Shovel: true})
	c := national(t, l)
	labtest.Must(t, sim.Load{Source: network(4).Surface, Count: 200, Checker: c}.Send(t.Context(), l.Province.AMQP))
	c.Expect("rain,acid.bin", []byte("BUFR"), "", time.Now())
	for range 2 {
		publish(t, l.Province.Access, lab.Exchange, "R.57359.G.0003.0004.R001", amqp.Publishing{Body: []byte(
			"Ver=3,Sender=RabbitMQ57359,TypeTag=1,TYPE=G.0003.0004.R001,IIIII=57359,CCCC=BCWH,OTime=20181129001800," +
				"FileName=rain,acid.bin,SendTime=2018-11-29 00:18:05;BUFR")})
	}
	labtest.Must(t, sim.Load{Source: network(5).Surface, Count: 1, Checker: c}.Send(t.Context(), l.Province.AMQP))
	if repeats := allArrive(t, c); repeats != 0 {
		t.Errorf("%d repeats", repeats)
	}
}

func TestQualityControlIsASecondTopic(t *testing.T) {
	t.Parallel()
	for name, rawGoesUp := range map[string]bool{"beside the raw reports": true, "in their place": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := labtest.Lab(t, lab.Options{Topic: "[[topic]]\nname = 'OBS_PQC'"})
			config := filepath.Join(t.TempDir(), "relay.toml")
			labtest.Must(t,
				os.WriteFile(config,
					fmt.Appendf(nil, "[[topic]]\nname = 'OBS'\nuplink = %t\n[[topic]]\nname = 'OBS_PQC'",
						rawGoesUp), 0o600))
			restart(t, l.Province.Servers[0], "--config", config)
			raw := network(6).Surface(0)
			send(t, l.Province.Access, raw)

			checked := next(t, consume(t, l.Province.Access, lab.ProcessorQueue))
			checked.FileName, checked.Body = strings.Replace(checked.FileName, ".BIN", "_PQC.BIN",
				1), append(checked.Body, "flags"...)
			labtest.Must(t, checked.Seal(time.Now()))
			publish(t, l.Province.Access, "X.OBS_PQC", checked.Key, checked.Publishing(envelope.Raw))

			got := next(t, consume(t, l.National.Access, "Q.OBS_PQC.TO.CIMISS"))
			if !bytes.Equal(got.Body, checked.Body) {
				t.Errorf("the checked report came as %q", got.Body)
			}
			if !rawGoesUp {
				if n := waiting(t, labtest.Channel(t, l.National.AMQP), lab.CIMISSQueue); n != 0 {
					t.Errorf("%d raw reports went up", n)
				}
			} else if got := next(t, consume(t, l.National.Access, lab.CIMISSQueue)); got.UUID != raw.UUID {
				t.Errorf("the raw report came as %+v", got.Header)
			}
		})
	}
}
