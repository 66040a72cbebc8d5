package monitor_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// refreshes waits for the screen's next refresh.
func (b browser) refreshes() {
	b.Helper()
	clock := func() string { return b.eval(`document.querySelector("header time").textContent`) }
	before := clock()
	labtest.Eventually(b.T, "a refresh", func() bool { return clock() != before })
}

// opens waits for a screen's first content.
func (b browser) opens(screen, query string) {
	b.Helper()
	b.visit("/" + screen + "?" + query)
	labtest.Eventually(b.T, "the screen "+screen, func() bool {
		return b.eval(`document.querySelector("main").dataset.page`) == screen
	})
}

func TestOnAPhoneNothingIsTooWideAndARefreshKeepsScrollFocusAndSelection(t *testing.T) {
	t.Parallel()
	l, date := scriptedDay(t)
	s, b := start(t, l.Province), newBrowser(t)
	broken := report("58002", time.Now(), time.Now())
	broken.Body = []byte("changed")
	publish(t, l.Province, broken)
	labtest.Must(t, chromedp.Do(b.ctx, chromedp.EmulateViewport(390, 800), chromedp.Navigate(s.HTTP)))
	b.shows("Stations missing", "quarantined")

	b.opens("grid", "from="+date)
	const table = `document.querySelector("main .scroll")`
	if b.eval(fmt.Sprintf("%s.scrollLeft > 0", table)) != "true" {
		t.Error("the grid did not open on its newest hours")
	}
	const state = `[` + table + `.scrollLeft, document.activeElement.textContent, getSelection()]`
	b.eval(`document.querySelector("main .station").focus()`)
	b.eval(`getSelection().selectAllChildren(document.activeElement)`)
	b.eval(table + `.scrollLeft = 40`)
	before := b.eval(state)
	b.refreshes()
	if after := b.eval(state); after != before || len(before) < len("40,58001,58001") {
		t.Errorf("a refresh changed %q to %q", before, after)
	}

	for range []string{"English", "Chinese"} {
		for _, screen := range []string{"overview", "missing", "grid", "rates", "agents", "files", "quarantine"} {
			b.opens(screen, "")
			if width := b.eval("document.documentElement.scrollWidth"); width != "390" {
				t.Errorf("the screen %s is %s pixels wide", screen, width)
			}
			const narrow = `[...document.querySelectorAll("td.wrap, .banner span")].some((e) => e.offsetWidth < 140)`
			if b.eval(narrow) == "true" {
				t.Errorf("on the screen %s, text wraps in a narrow column", screen)
			}
		}
		b.click("#language")
	}
}
