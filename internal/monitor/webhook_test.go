package monitor

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/stationlist"
	"github.com/metrelay/metrelay/topology"
)

// runWebhook returns the notices that a receiver takes. refuse reports whether it has refused one instead.
func runWebhook(t *testing.T, alarms *alarm.Set, refuse func(http.ResponseWriter) bool) <-chan Notice {
	notices := make(chan Notice, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var n Notice
		if json.NewDecoder(r.Body).Decode(&n) == nil && !refuse(w) {
			notices <- n
		}
	}))
	t.Cleanup(receiver.Close)
	address, err := settings.ParseURL(receiver.URL)
	labtest.Must(t, err)
	go func() { _ = Webhook{URL: address, Period: 20 * time.Millisecond, Alarms: alarms}.Run(t.Context()) }()
	return notices
}

func TestWebhookGroupsAndOutlastsAFailure(t *testing.T) {
	t.Parallel()
	alarms := alarm.NewSet(zerolog.Nop())
	for i := range 2400 {
		alarms.Raise("twin", fmt.Sprint(50000+i), "two machines")
	}
	alarms.Raise("uplink", "OBS", "down")
	var calls atomic.Int32
	notices := runWebhook(t, alarms, func(w http.ResponseWriter) bool {
		first := calls.Add(1) == 1
		if first {
			w.WriteHeader(http.StatusBadGateway)
		}
		return first
	})

	n := labtest.Receive(t, "the alarms", notices)
	if len(n.Raised) != 2 || n.Raised[0].Count != 2400 || len(n.Raised[0].Alarms) != named ||
		n.Raised[1].Alarms[0].Text != "down" {
		t.Errorf("got %+v", n)
	}
	alarms.Raise("twin", "50000", "other words are no news")
	alarms.Clear("uplink", "OBS")
	n = labtest.Receive(t, "the end of one", notices)
	if len(n.Raised) != 0 || len(n.Cleared) != 1 || n.Cleared[0].Kind != "uplink" {
		t.Errorf("got %+v", n)
	}
}

func TestAnErrcodeIsAFailureAndRaisesAnAlarm(t *testing.T) {
	t.Parallel()
	alarms := alarm.NewSet(zerolog.Nop())
	alarms.Raise("uplink", "OBS", "down")
	var mended atomic.Bool
	notices := runWebhook(t, alarms, func(w http.ResponseWriter) bool {
		if mended.Load() {
			fmt.Fprint(w, `{"errcode":0,"errmsg":"ok"}`)
			return false
		}
		fmt.Fprint(w, `{"errcode":310000,"errmsg":"sign not match"}`)
		return true
	})
	failing := func() bool {
		return slices.ContainsFunc(alarms.List(), func(a alarm.Alarm) bool {
			return a.Kind == "webhook" && strings.Contains(a.Text, "310000: sign not match")
		})
	}
	labtest.Eventually(t, "the webhook's alarm", failing)
	mended.Store(true)
	if n := labtest.Receive(t, "the alarm", notices); len(n.Raised) != 1 || n.Raised[0].Kind != "uplink" {
		t.Errorf("got %+v", n)
	}
	labtest.Eventually(t, "its end", func() bool { return !failing() })
}

func TestANewStationIsPostedWhileOthersAreMissingUnlessTheListSaysNo(t *testing.T) {
	t.Parallel()
	list := filepath.Join(t.TempDir(), "stations.csv")
	labtest.Must(t, os.WriteFile(list, []byte("station,Wake\n58001,\n58002,yes\n58003,No\n58004,否\n"), 0o600))
	stations, err := stationlist.Open(list, "", catalog.Builtin(), zerolog.Nop())
	labtest.Must(t, err)
	topic := &Topic{Names: topology.Names{Topic: "OBS"}, Stations: stations}
	alarms := alarm.NewSet(zerolog.Nop())
	missing := func(ids ...string) { alarms.Put(topic.stationAlarm("missing", some(ids), ids)) }
	notices := runWebhook(t, alarms, func(http.ResponseWriter) bool { return false })
	expect := func(text string) {
		t.Helper()
		if n := labtest.Receive(t, text, notices); !strings.HasSuffix(n.Text.Content, text) {
			t.Errorf("got %q, want %q", n.Text.Content, text)
		}
	}
	missing("58003")
	alarms.Raise("uplink", "OBS", "down")
	expect("metrelay \nALARM uplink (1) OBS: down")
	missing("58001", "58003")
	expect("ALARM missing (1) OBS: 58001, 58003")
	missing("58001", "58002", "58003", "58004")
	expect("ALARM missing (1) OBS: now also 58002: 58001, 58002, 58003, 58004")
}

func TestALongNoticeKeepsToTheLimitAndNamesEveryKind(t *testing.T) {
	var standing []alarm.Alarm
	for i := range 30 {
		standing = append(standing, alarm.Alarm{Kind: fmt.Sprint("kind", i), Text: strings.Repeat("福州", 100)})
	}
	content := newNotice("provincial-relay BEFZ", nil, standing).Text.Content
	if len(content) > 2048 || !utf8.ValidString(content) || strings.Count(content, "\nALARM kind") != 30 {
		t.Errorf("got %d bytes:\n%s", len(content), content)
	}
}

func TestTheAddressIsSignedForDingTalk(t *testing.T) {
	address, err := settings.ParseURL("https://robot.example/send?access_token=abc")
	labtest.Must(t, err)
	// printf '1798876800000\nSECexample' | openssl dgst -sha256 -hmac SECexample -binary | base64
	const want = "https://robot.example/send?access_token=abc" +
		"&sign=SCA11Rr0NPM62bpxM%2BcUOFJOj2sfUrT%2FQkkMwFM%2Ba7s%3D&timestamp=1798876800000"
	if got := (Webhook{URL: address, Secret: "SECexample"}).address(time.UnixMilli(1798876800000)); got != want {
		t.Errorf("got %s", got)
	}
}
