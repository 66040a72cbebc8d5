package server

import (
	"context"

	"github.com/metrelay/metrelay/internal/downlink"
	"github.com/metrelay/metrelay/internal/uplink"
	"github.com/metrelay/metrelay/topology"
)

// runDownlink runs this tier's end of the way between provinces, where there is one.
func (t *topic) runDownlink(ctx context.Context) error {
	if t.Tier == topology.National {
		return downlink.Desk{Names: t.names, Endpoint: t.endpoint, Store: t.records.Store, Log: t.part("downlink")}.Run(ctx)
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
