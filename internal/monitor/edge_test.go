package monitor

import (
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/centre/dispatch"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

func TestOnlyASubscriberNearTheJournalsEndIsExpiring(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		obs := topology.Topic{Name: "OBS", JournalAge: settings.Duration(8 * time.Hour)}
		_, err := topology.Apply(v.API(), v.Vhost(), topology.National, []topology.Topic{obs})
		labtest.Must(t, err)
		endpoint, err := sim.Endpoint(v.AMQP)
		labtest.Must(t, err)
		names := obs.Names(topology.National)
		j := journal.Journal{Endpoint: endpoint, Stream: names.Journal}
		labtest.Must(t, j.Write(t.Context(), journal.NewEntry(journal.Marker)))
		store := record.Store{API: &management.Client{Client: v.API(), VHost: v.Vhost()}, Exchange: names.State}
		store.Endpoint = endpoint
		for name, behind := range map[string]time.Duration{"CIMISS": 7 * time.Hour, "MICAPS": 5 * time.Hour} {
			labtest.Must(
				t,
				record.Save(
					store,
					dispatch.BehindKind,
					name,
					map[string]journal.Position{"after": {Time: time.Now().Add(-behind)}},
				),
			)
		}

		topic := Topic{
			Names:   names,
			Records: record.NewView(store),
			Ledger:  &ledger.Ledger{Options: ledger.Options{Journal: j}},
		}
		found := map[[2]string]string{}
		labtest.Must(t, topic.findExpiring(t.Context(), found))
		if len(found) != 1 || found[[2]string{"expiring", "OBS CIMISS"}] == "" {
			t.Errorf("found %v", found)
		}
	})
}
