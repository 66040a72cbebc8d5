package monitor_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/metrelay/metrelay/internal/lab/labtest"
)

type browser struct {
	*testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.Flag("lang", "en"),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.WindowSize(1440, 900), chromedp.WSURLReadTimeout(labtest.Patience))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stop() })
	return browser{t, ctx}
}

func (b browser) eval(expression string) string {
	b.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	labtest.Must(b.T, err)
	return text
}

// shows waits until the page has all the texts.
func (b browser) shows(texts ...string) {
	b.Helper()
	var page string
	defer func() { contains(b.T, page, texts...) }()
	labtest.Eventually(b.T, fmt.Sprintf("the page to show %q", texts), func() bool {
		page = strings.Join(strings.Fields(b.eval("document.body.innerText")), " ")
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(page, text) })
	})
}

func (b browser) visit(route string) { b.eval(fmt.Sprintf("location.hash = %q", route)) }

func (b browser) click(selector string) {
	b.eval(fmt.Sprintf("document.querySelector(%q).click()", selector))
}

func TestPage(t *testing.T) {
	t.Parallel()
	l, date := scriptedDay(t)
	s, b := start(t, l.Province), newBrowser(t)
	labtest.Must(t, chromedp.Do(b.ctx, chromedp.Navigate(s.HTTP)))
	b.shows("Stations missing, last 2 hours", "No report has passed in the last hour")

	// It updates by itself, and a sender's markup stays text.
	const markup = `<img src=x onerror="document.title=1">`
	marked, broken := report("58001", time.Now(), time.Now()), report("58002", time.Now(), time.Now())
	marked.FileName, broken.FileName, broken.Body = markup, markup, []byte("changed")
	publish(t, l.Province, marked, broken)
	b.shows("Station → province", "2 quarantined")
	labtest.Eventually(t, "the chart", func() bool {
		return b.eval(`!!document.querySelector(".chart canvas")`) == "true"
	})
	labtest.Must(t, chromedp.Do(b.ctx, chromedp.SendKeys("header input", marked.UUID+"\r")))
	b.shows(markup, "Delivered here")
	if _, body := fetch(b.eval(`document.querySelector("main a.button").href`)); body != string(marked.Body) {
		t.Errorf("downloaded %q", body)
	}
	b.visit("/quarantine")
	b.shows("wrong digest", markup)
	if images := b.eval(`document.querySelectorAll("main img").length`); images != "0" {
		t.Errorf("the markup made %s elements", images)
	}

	for route, text := range map[string]string{
		"/missing?from=" + date: "Agent has a backlog", "/map": "8 stations", "/agents": "v1.0.0",
		"/queues":                  "Q.OBS.TO.BABJ To go up",
		"/subscriptions":           "Published in the last hour",
		"/rates?month=" + date[:7]: "arrival 94.17% · on time 93.12%",
	} {
		b.visit(route)
		b.shows(text)
	}
	b.visit("/grid?from=" + date + "&search=５８００２ FILE")
	b.shows("1 stations", "58002 no file")
	b.visit("/grid?from=" + date)
	b.shows("9 stations", "58004 =1+1")
	b.click(`a.state-l[title^="58004"]`)
	b.shows(date[5:] + " 07:00 " + hourly + " Late")
	b.click("#language")
	b.click("#zone")
	b.shows(date[5:] + " 15:00 " + hourly + " 逾限")
	others := b.eval(`performance.getEntriesByType("resource").map((r) => new URL(r.name)).filter((u) => u.host !== ` +
		`location.host)`)
	if others != "" {
		t.Errorf("the page loaded %s", others)
	}
	_, err := labtest.Channel(t, l.Province.AMQP).QueueDelete("S.OBS.JOURNAL", false, false, false)
	labtest.Must(t, err)
	b.visit("/missing?from=" + date)
	b.shows("可能原因", "统计不完整", "台账仅读到")
	b.visit("/rates?month=" + date[:7])
	b.shows("本级收到", "统计不完整")
	b.visit("/queues")
	s.Kill()
	b.shows("服务器无响应")
}
