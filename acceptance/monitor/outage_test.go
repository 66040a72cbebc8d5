package monitor_test

import (
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// beat sends an agent's heartbeat each second while the broker takes it, until the test ends.
func beat(t *testing.T, tier *lab.Tier) {
	e := endpoint(t, tier)
	go func() {
		for broker.Sleep(t.Context(), time.Second) {
			h := envelope.Heartbeat{Sender: "58847", Install: "a", Clock: time.Now(), PeriodSeconds: 2}
			if msg, err := h.Publishing(); err == nil {
				_ = e.Send(t.Context(), broker.Message{Exchange: lab.Exchange, Key: h.Key(), Publishing: msg})
			}
		}
	}()
}

func TestNoScreenLooksHealthyAndNoStationIsBlamedInTheCentresOutage(t *testing.T) {
	t.Parallel()
	node := labtest.Cluster(t, lab.ClusterOptions{}).Nodes[0]
	programs := func(name string) string { return labtest.Program(t, name) }
	l, err := lab.New(t.TempDir(), programs, labtest.Vhost(t), node.Access, lab.Options{})
	labtest.Must(t, err)
	t.Cleanup(l.Close)
	s, b := start(t, l.National), newBrowser(t)
	beat(t, l.National)
	labtest.Must(t, chromedp.Do(b.ctx, chromedp.Navigate(s.HTTP)))
	watermark := func(share string) func() {
		return func() {
			_, err := node.Ctl("set_vm_memory_high_watermark", share)
			labtest.Must(t, err)
		}
	}
	for _, fault := range []struct {
		reason     string
		start, end func()
	}{
		{"for lack of memory or disk", watermark("0.0000001"), watermark("0.6")},
		{"", node.Freeze, node.Thaw},
		{"cannot reach the broker", node.Kill, func() {}},
	} {
		b.visit("/agents")
		b.shows("58847 Well")
		fault.start()
		b.shows("No server is known to be passing reports", fault.reason, "58847 Not known")
		b.warnsOnEveryScreen()
		labtest.Eventually(t, "the alarm", func() bool {
			return strings.Contains(runStatus(t, s).Stdout, "ALARM outage")
		})
		if got := runStatus(t, s); got.Status != 1 || !strings.Contains(got.Stdout, "0 silent, 1 not known") {
			t.Errorf("status exited with %d:\n%s", got.Status, got.Stdout)
		}
		fault.end()
	}

	b.eval(`getSelection().selectAllChildren(document.querySelector("main"))`)
	s.Kill()
	b.shows("No answer from the server")
}

func (b browser) warnsOnEveryScreen() {
	b.Helper()
	for _, screen := range []string{"missing", "grid", "map", "rates", "queues", "quarantine", "overview"} {
		b.visit("/" + screen)
		labtest.Eventually(b.T, "the screen "+screen, func() bool {
			return strings.Contains(b.eval(`document.querySelector("nav [aria-current]").href`), screen)
		})
		b.shows("No server is known to be passing reports")
	}
	b.shows("Stations missing", "backlog not known")
	page := b.eval("document.body.innerText")
	if strings.Contains(page, "Another server is active") || b.eval(`!!document.querySelector(".good")`) == "true" {
		b.Errorf("the overview looks healthy:\n%s", page)
	}
}
