package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/metrelay/metrelay/internal/admin/subscription"
	"github.com/metrelay/metrelay/internal/centre/downlink"
	"github.com/metrelay/metrelay/internal/centre/uplink"
	"github.com/metrelay/metrelay/internal/monitor/feed"
	"github.com/metrelay/metrelay/internal/monitor/web"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/topology"
)

// runDownlink runs this tier's end of the way between provinces, where there is one.
func (t *topic) runDownlink(ctx context.Context) error {
	if t.Tier == topology.National {
		desk := downlink.Desk{
			Names:    t.names,
			Endpoint: t.endpoint,
			Records:  t.records,
			Log:      t.part("downlink"),
		}
		return desk.Run(ctx)
	}
	if t.names.Uplink == "" || t.Settings.Uplink.Mode != uplink.Bundles {
		return nil
	}
	d := downlink.Downlink{
		Centre: t.Centre, Names: t.names, Far: t.Names(topology.National), Local: t.endpoint,
		Records: t.records, Alarms: t.alarms, Log: t.part("downlink"),
	}
	var err error
	if d.National, d.Far.Bundles, err = t.Settings.Uplink.Far(t.endpoint.Name+" downlink", t.Name); err != nil {
		return err
	}
	return d.Run(ctx)
}

// serveSubscribers adds the page of subscriptions, the registry and the HTTP feed.
func (s *server) serveSubscribers() {
	s.web.AddPage(web.Page{Name: "subscriptions", English: "Subscriptions", Chinese: "订阅", Script: subscription.Script})
	routes := map[string]*http.ServeMux{}
	for _, t := range s.topics {
		t.board = &subscription.Board{
			Office:   subscription.Office{Tier: t.Tier, Names: t.names, Endpoint: t.endpoint, Store: t.records.Store},
			Records:  t.records,
			Stations: t.stations.List,
		}
		routes[strings.ToUpper(t.Name)] = subscriberRoutes(t.board)
	}
	byTopic := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := cmp.Or(r.URL.Query().Get("topic"), s.topics[0].Name)
		if mux := routes[strings.ToUpper(name)]; mux != nil {
			mux.ServeHTTP(w, r)
		} else {
			answer.Error(w, answer.NotFound(fmt.Errorf("this server does not serve the topic %q", name)))
		}
	})
	for _, path := range []string{"subscriptions", "published", "pull", "events"} {
		s.web.Handle(web.Read, "GET /api/v1/"+path, byTopic)
	}
}

func subscriberRoutes(board *subscription.Board) *http.ServeMux {
	mux, reports := http.NewServeMux(), feed.New(board.Journal(), board.Stations)
	mux.Handle("/api/v1/subscriptions", web.JSON(func(r *http.Request) ([]subscription.Status, error) {
		return board.Subscriptions(r.Context())
	}))
	mux.Handle("/api/v1/published", web.JSON(func(r *http.Request) (*subscription.Survey, error) {
		return board.Published(r.Context())
	}))
	mux.HandleFunc("/api/v1/pull", reports.Pull)
	mux.HandleFunc("/api/v1/events", reports.Events)
	return mux
}
