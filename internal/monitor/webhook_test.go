package monitor

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/program/settings"
)

func TestWebhookGroupsAndOutlastsAFailure(t *testing.T) {
	t.Parallel()
	notices := make(chan Notice, 100)
	var calls atomic.Int32
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var n Notice
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil || calls.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		notices <- n
	}))
	defer receiver.Close()
	address, err := settings.ParseURL(receiver.URL)
	labtest.Must(t, err)
	alarms := alarm.NewSet(zerolog.Nop())
	for i := range 2400 {
		alarms.Raise("twin", fmt.Sprint(50000+i), "two machines")
	}
	alarms.Raise("uplink", "OBS", "down")
	go func() { _ = Webhook{URL: address, Period: 20 * time.Millisecond, Alarms: alarms}.Run(t.Context()) }()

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
