package server

import (
	"context"
	"time"

	"github.com/metrelay/metrelay/internal/centre/dispatch"
	"github.com/metrelay/metrelay/internal/centre/uplink"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

const (
	// levelWait is how long dispatch waits for the ledger to learn of the last repeats; past it, reports come first.
	levelWait = 500 * time.Millisecond
	// coldWait is how much longer it waits for a ledger that has just been opened, if the journal answers.
	coldWait = 5 * time.Second
)

func (t *topic) runDispatch(ctx context.Context) error {
	t.awaitLedger(ctx)
	d := dispatch.Dispatcher{
		Tier: t.Tier, Names: t.names, Dial: t.endpoint.Connect, Queues: t.queues, Seen: t.ledger.Seen,
		Records: dispatch.NewRecords(t.records, t.stations), Catalog: t.catalog, Budget: t.budget,
		Parking: t.piecesUp, Start: t.replayer.Start, Alarms: t.alarms, Log: t.part("dispatch"),
	}
	return d.Run(ctx)
}

// awaitLedger lets the ledger read what the last active server wrote, so that its reports are known as repeats. After
// the loss of a node the journal can take ten seconds to answer, where a queue takes under one.
func (t *topic) awaitLedger(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered, level := make(chan struct{}), make(chan struct{})
	go func() {
		end, err := t.ledger.Journal.Mark(ctx)
		if err != nil {
			return
		}
		close(answered)
		if t.ledger.Wait(ctx, end) == nil {
			close(level)
		}
	}()
	isLevel := func(within time.Duration) bool {
		select {
		case <-level:
		case <-ctx.Done():
		case <-time.After(within):
			return false
		}
		return true
	}
	if isLevel(levelWait) {
		return
	}
	select {
	case <-answered:
		if !t.ledger.Warm() && isLevel(coldWait) {
			return
		}
	default:
	}
	t.log.Warn().Msg("the ledger has not read the journal to its end; until it has, a repeat may be delivered")
}

func (t *topic) runUplink(ctx context.Context) (err error) {
	if t.names.Uplink == "" {
		return nil
	}
	u := uplink.Uplink{
		Settings: t.Settings.Uplink, Centre: t.Centre, Names: t.names, Local: t.endpoint.Connect, Queues: t.queues,
		Accounts: record.Derive(t.records, topology.AccountKind, topology.NewAccounts),
		Paused:   uplink.PausedIn(t.records), Catalog: t.catalog, Budget: t.budget, Parking: t.parking,
		Alarms: t.alarms, Log: t.part("uplink"),
	}
	u.National, u.Backup, err = u.Settings.Dialers(t.endpoint.Name + " uplink")
	if err != nil {
		return err
	}
	return u.Run(ctx)
}
