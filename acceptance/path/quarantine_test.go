package path

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

func quarantined(t *testing.T, on lab.Access, count int) (items []quarantine.Item) {
	t.Helper()
	labtest.Eventually(t, "the messages to be in quarantine", func() bool {
		labtest.Must(t, json.Unmarshal([]byte(metctl(t, on, "quarantine", "--json")), &items))
		return len(items) == count
	})
	return items
}

func TestWhatIsMalformedIsKeptWholeAndHoldsUpNothing(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	source := network(7).Surface
	spoilt := func(i int, spoil func(*amqp.Publishing)) amqp.Publishing {
		msg := source(i).Publishing(envelope.Raw)
		spoil(&msg)
		return msg
	}
	good := bundle.Pack(lab.Centre, []*envelope.Report{source(0)}, bundle.ForLink)
	damaged, swollen := slices.Clone(good), []*envelope.Report{source(1), source(2)}
	damaged[len(damaged)/2] ^= 1
	swollen[0].Body = make([]byte, 2*bundle.MaxSize)
	steering := source(9)
	steering.Extra = amqp.Table{"CC": "no list"}

	cases := []struct {
		reason, exchange, key string
		msg                   amqp.Publishing
	}{
		{"wrong digest", lab.Exchange, "R.x", spoilt(3, func(m *amqp.Publishing) { m.Body = []byte("changed") })},
		{"body is empty", lab.Exchange, "R.x", spoilt(4, func(m *amqp.Publishing) { m.Body = nil })},
		{
			"over the limit of 16384",
			lab.Exchange,
			"R.x",
			spoilt(5, func(m *amqp.Publishing) { m.Headers["Note"] = strings.Repeat("x", 100_000) }),
		},
		{"TYPE is missing", lab.Exchange, "R.x", amqp.Publishing{Body: []byte("garbage"), Expiration: "600000"}},
		{"nested too deep", lab.Exchange, "R.x", spoilt(8, func(m *amqp.Publishing) {
			for range 40 {
				m.Headers = amqp.Table{"in": m.Headers}
			}
		})},
		{
			"heartbeat is damaged",
			lab.Exchange,
			"H.x",
			amqp.Publishing{Body: []byte(`{"format":1,"sender":"x","clock":"2027-01-02T10:00:00+24:00"}`)},
		},
		{"no queue was bound", lab.Exchange, "stray", amqp.Publishing{Body: []byte("stray")}},
		{"checksum is wrong", "X.OBS.BUNDLES", "B.BEFZ", bundle.Publishing(damaged)},
		{
			"past its limit",
			"X.OBS.BUNDLES",
			"B.BEFZ",
			bundle.Publishing(bundle.Pack(lab.Centre, swollen, bundle.ForLink)),
		},
		{
			"is reserved",
			"X.OBS.BUNDLES",
			"B.BEFZ",
			bundle.Publishing(bundle.Pack(lab.Centre, []*envelope.Report{steering}, bundle.ForLink)),
		},
		{"claims the centre", "X.OBS.BUNDLES", "B.BEHZ", bundle.Publishing(good)},
	}
	for _, c := range cases {
		publish(t, l.National.Access, c.exchange, c.key, c.msg)
	}
	publish(t, l.Province.Access, lab.Exchange, cases[0].key, cases[0].msg)
	last := source(6)
	send(t, l.Province.Access, last)
	if got := next(t, consume(t, l.National.Access, lab.MICAPSQueue)); got.UUID != last.UUID {
		t.Errorf("first came %+v", got.Header)
	}
	quarantined(t, l.Province.Access, 1)

	items, dir := quarantined(t, l.National.Access, len(cases)), t.TempDir()
	metctl(t, l.National.Access, "quarantine", "export", "--dir", dir, "--remove")
	quarantined(t, l.National.Access, 0)
	for _, c := range cases {
		i := slices.IndexFunc(items, func(item quarantine.Item) bool { return strings.Contains(item.Reason, c.reason) })
		if i < 0 {
			t.Errorf("no reason says %q", c.reason)
			continue
		}
		body, err := os.ReadFile(filepath.Join(dir, items[i].ID+".body"))
		if err != nil || string(body) != string(c.msg.Body) || items[i].Key != c.key {
			t.Errorf("%s: exported under the key %s with %d bytes, %v", c.reason, items[i].Key, len(body), err)
		}
	}
}

func TestARetryDeliversOnceTheCauseIsMended(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	ingest, catalog := l.National.Servers[0], filepath.Join(t.TempDir(), "catalog.toml")
	r := network(8).Surface(0)
	labtest.Must(t, os.WriteFile(catalog, []byte("[[data]]\ncode = \""+r.Code+"\"\nbody = \"xml\"\n"), 0o600))
	restart(t, ingest, "--catalog", catalog)
	send(t, l.Province.Access, r)
	item := quarantined(t, l.National.Access, 1)[0]
	if !strings.Contains(item.Reason, "XML") {
		t.Errorf("the reason is %q", item.Reason)
	}

	restart(t, ingest, "--catalog", "")
	metctl(t, l.National.Access, "quarantine", "retry", item.ID[:8])
	if got := next(t, consume(t, l.National.Access, lab.MICAPSQueue)); got.UUID != r.UUID || got.Key != r.Key {
		t.Errorf("got %+v under %s", got.Header, got.Key)
	}
	quarantined(t, l.National.Access, 0)
}

func TestOneInvalidReportTakesNoOtherOfItsBundleIntoQuarantine(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	source := network(20).Surface
	reports := []*envelope.Report{source(0), source(1), source(2)}
	reports[1].OTime = "yesterday"
	packed := bundle.Publishing(bundle.Pack(lab.Centre, reports, bundle.ForLink))
	publish(t, l.National.Access, "X.OBS.BUNDLES", bundle.Key(lab.Centre), packed)
	deliveries := consume(t, l.National.Access, lab.MICAPSQueue)
	if got := next(t, deliveries).UUID + next(t, deliveries).UUID; got != reports[0].UUID+reports[2].UUID {
		t.Errorf("got %s", got)
	}
	if item := quarantined(t, l.National.Access, 1)[0]; !strings.Contains(item.Reason, "OTime") {
		t.Errorf("the reason is %q", item.Reason)
	}
}

func TestARetryIsHeldToTheCentreThatSentIt(t *testing.T) {
	t.Parallel()
	const centre = "TSTQ" // Accounts belong to the whole broker.
	l := labtest.Lab(t, lab.Options{})
	metctl(t, l.National.Access, "enrol", "province", centre, "--out", t.TempDir())
	t.Cleanup(func() { metctl(t, l.National.Access, "revoke", centre) })
	forged, honest := network(21).Surface(0), network(21).Surface(1)
	packed := bundle.Publishing(bundle.Pack(centre, []*envelope.Report{forged}, bundle.ForLink))
	publish(t, l.National.Access, "X.OBS.BUNDLES", bundle.Key(centre), packed)
	for range 2 {
		quarantined(t, l.National.Access, 1)
		metctl(t, l.National.Access, "quarantine", "retry", "--all")
	}
	send(t, l.Province.Access, honest)
	if got := next(t, consume(t, l.National.Access, lab.MICAPSQueue)); got.UUID != honest.UUID {
		t.Errorf("the report that claims %s came", got.Centre)
	}
}

func TestInAProvinceOneRetryServesBothTheUplinkAndDispatch(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	relay, catalog, r := l.Province.Servers[0], filepath.Join(t.TempDir(), "catalog.toml"), network(22).Surface(0)
	labtest.Must(t, os.WriteFile(catalog, []byte("[[data]]\ncode = \""+r.Code+"\"\nbody = \"xml\"\n"), 0o600))
	metctl(t, l.Province.Access, "subscribe", "LOCAL")
	restart(t, relay, "--catalog", catalog)
	send(t, l.Province.Access, r)
	labtest.Eventually(t, "both to reject it", func() bool {
		return strings.Count(relay.Output(), "quarantined:") == 2
	})
	item := quarantined(t, l.Province.Access, 1)[0]

	restart(t, relay, "--catalog", "")
	metctl(t, l.Province.Access, "quarantine", "retry", item.ID)
	next(t, consume(t, l.Province.Access, "Q.OBS.TO.LOCAL"))
	next(t, consume(t, l.National.Access, lab.MICAPSQueue))
	quarantined(t, l.Province.Access, 0)
}

func TestAReportThatExpiresWhileItsReadersAreAwayIsKept(t *testing.T) {
	t.Parallel()
	l := labtest.Lab(t, lab.Options{})
	relay, r := l.Province.Servers[0], network(23).Surface(0)
	labtest.Must(t, relay.Stop())
	msg := r.Publishing(envelope.Raw)
	msg.Expiration = "1"
	publish(t, l.Province.Access, lab.Exchange, r.Key, msg)
	ch := labtest.Channel(t, l.Province.AMQP)
	labtest.Eventually(t, "all three queues to give it up", func() bool {
		return waiting(t, ch, "Q.OBS.QUARANTINE") == 3
	})
	if item := quarantined(t, l.Province.Access, 1)[0]; !strings.Contains(item.Reason, "expiration") {
		t.Errorf("the reason is %q", item.Reason)
	}

	labtest.Must(t, relay.Start())
	metctl(t, l.Province.Access, "quarantine", "retry", "--all")
	next(t, consume(t, l.Province.Access, lab.ProcessorQueue))
	if got := next(t, consume(t, l.National.Access, lab.MICAPSQueue)); got.Key != r.Key {
		t.Errorf("it came under %s", got.Key)
	}
}
