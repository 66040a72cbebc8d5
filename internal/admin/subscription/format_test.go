package subscription_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/admin/subscription"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// holding returns the office of a broker that holds the checked-in subscription, marked as of a format.
func holding(t *testing.T, format string) subscription.Office {
	t.Helper()
	t.Parallel()
	vhost := labtest.Vhost(t)
	o := subscription.Office{Tier: topology.Province, Names: topology.Topic{Name: "OBS"}.Names(topology.Province)}
	o.Store = record.Store{
		API:      &management.Client{Client: vhost.API(), VHost: vhost.Vhost()},
		Exchange: o.Names.State,
		Control:  o.Names.Control,
	}
	labtest.Must(t, o.Endpoint.URLs.UnmarshalText([]byte(vhost.AMQP)))
	o.Store.Endpoint = o.Endpoint
	labtest.Must(t, labtest.Channel(t, vhost.AMQP).ExchangeDeclare(o.Names.State, "fanout", true, false, true,
		false, nil))
	stored, err := os.ReadFile("testdata/format-1.json")
	labtest.Must(t, err)
	var binding rabbithole.BindingInfo
	labtest.Must(t, json.Unmarshal(stored, &binding))
	binding.Arguments["format"] = format
	labtest.Must(t, lab.Done(vhost.API().DeclareBinding(vhost.Vhost(), binding)))
	return o
}

func TestFormat1Opens(t *testing.T) {
	list, err := holding(t, "1").List(t.Context())
	want := topology.Subscription{
		Name:        "FLOOD",
		Filter:      `IIIII in ["58847", "58846"]`,
		Form:        "cts2",
		Queue:       "Q.OBS.TO.FLOOD",
		MaxAge:      settings.Duration(2 * time.Hour),
		MaxLength:   5000,
		UrgentFirst: true,
		Deadline:    settings.Duration(10 * time.Second),
		From:        time.Date(2027, 1, 2, 8, 0, 0, 0, time.UTC),
		Remote:      true,
	}
	if err != nil || len(list) != 1 || list[0].Subscription != want || !list[0].QueueMissing {
		t.Errorf("got %+v, %v", list, err)
	}
}

func TestANewerFormatIsRefusedAndLeft(t *testing.T) {
	o := holding(t, "3")
	_, changeErr := o.Subscribe(t.Context(), topology.Subscription{Name: "FLOOD", Form: "raw"}, nil)
	_, removeErr := o.Unsubscribe(t.Context(), "FLOOD", func(string) error { return nil })
	for _, err := range []error{changeErr, removeErr} {
		if err == nil || !strings.Contains(err.Error(), "subscription.FLOOD on X.OBS.STATE has format 3") {
			t.Errorf("got %v", err)
		}
	}
	left, err := o.Store.API.ListExchangeBindingsWithSource(o.Store.API.VHost, o.Names.State)
	if err != nil || len(left) != 1 || left[0].Arguments["format"] != "3" {
		t.Errorf("got %+v, %v", left, err)
	}
}
