package server

import (
	"context"
	"time"

	"github.com/metrelay/metrelay/internal/centre/reserve"
)

// fillReserveAfter lets a server that has just become active serve what waited first.
const fillReserveAfter = 20 * time.Second

// keepReserve runs for the first topic only, since all topics share the broker's disk.
func (t *topic) keepReserve(ctx context.Context) error {
	if t != t.topics[0] {
		return nil
	}
	keeper := reserve.Reserve{
		Endpoint:  t.endpoint,
		Nodes:     t.api.ListNodes,
		Topic:     t.Name,
		Size:      int64(t.ReserveSize),
		FillAfter: fillReserveAfter,
		Alarms:    t.alarms,
		Log:       t.part("reserve"),
	}
	return keeper.Run(ctx)
}
