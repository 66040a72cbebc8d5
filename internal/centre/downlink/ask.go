package downlink

import (
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// askEvery brings the province a grant that has changed, and mends a request that was refused.
const askEvery = 5 * time.Minute

// A Downlink is a province's end, for one topic.
type Downlink struct {
	Centre string
	// Names are the province's, and Far the national centre's.
	Names, Far      topology.Names
	Local, National broker.Endpoint
	Records         *record.View
	Alarms          *alarm.Set
	Log             zerolog.Logger
}

// Run asks and fetches until ctx ends. It must hold the topic's lease.
// A province that has never had a remote subscription makes no connection.
func (d Downlink) Run(ctx context.Context) error {
	wishes := record.Derive(d.Records, topology.SubscriptionKind, wishesOf)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.runReports(ctx, wishes) })
	group.Go(func() error { return d.runPieces(ctx, wishes) })
	return group.Wait()
}

func (d Downlink) piecesSubject() string { return d.Names.Topic + "/large" }

// runPieces begins once large files are asked for. It goes on after they no longer are, to take what is left.
func (d Downlink) runPieces(ctx context.Context, wishes func() (request, error)) error {
	defer d.Alarms.Clear("downlink", d.piecesSubject())
	asked := func() bool {
		wanted, _ := wishes() // runReports meets its error too.
		return len(wanted.Large) > 0
	}
	for changed := d.Records.Changed(); !asked(); changed = d.Records.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
	return broker.Retry(ctx, d.Log, func(ctx context.Context) error {
		err := d.fetchPieces(ctx)
		if asked() && ctx.Err() == nil {
			d.Alarms.Raise("downlink", d.piecesSubject(), "other provinces' large files are not coming; the national "+
				`centre must grant reports, and have run "init" since its upgrade: `+err.Error())
		} else {
			d.Alarms.Clear("downlink", d.piecesSubject())
		}
		return err
	})
}

func (d Downlink) runReports(ctx context.Context, wishes func() (request, error)) error {
	defer d.Alarms.Clear("downlink", d.Names.Topic)
	return broker.Retry(ctx, d.Log, func(ctx context.Context) error {
		if err := d.awaitUse(ctx, wishes); err != nil {
			return err
		}
		err := d.session(ctx, wishes)
		if wanted, _ := wishes(); len(wanted.Filters) > 0 && ctx.Err() == nil {
			d.Alarms.Raise("downlink", d.Names.Topic, "other provinces' reports are not coming: "+err.Error())
		} else {
			d.Alarms.Clear("downlink", d.Names.Topic)
		}
		return err
	})
}

// awaitUse leaves an empty answer before the first request, so that later sessions know that there may be wishes to
// withdraw.
func (d Downlink) awaitUse(ctx context.Context, wishes func() (request, error)) error {
	answers, err := record.Decode[Answer](d.Records.Records(), answerKind)
	for err == nil && len(answers) == 0 {
		changed := d.Records.Changed()
		var wanted request
		if wanted, err = wishes(); len(wanted.Filters) > 0 {
			return record.Save(d.Records, answerKind, envelope.National, Answer{})
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

func (d Downlink) session(ctx context.Context, wishes func() (request, error)) error {
	s := broker.NewSession(ctx, stopWait)
	return s.Run(func() error {
		bundles, err := d.openQueue(s)
		if err != nil {
			return err
		}
		d.Alarms.Clear("downlink", d.Names.Topic)
		s.Go(func() error { return d.ask(s.Taking, wishes) })
		return d.fetch(s, bundles)
	})
}

// ask sends the wishes at once, and again when they change.
func (d Downlink) ask(ctx context.Context, wishes func() (request, error)) error {
	var sent request
	again := time.NewTicker(askEvery)
	defer again.Stop()
	for due := true; ; {
		changed := d.Records.Changed()
		wanted, err := wishes()
		if err != nil {
			return err
		}
		if due || !slices.Equal(wanted.Filters, sent.Filters) || !slices.Equal(wanted.Large, sent.Large) {
			message, err := newMessage(d.Far.Bundles, keyPrefix+d.Centre, wanted)
			if err == nil {
				err = d.National.Send(ctx, message)
			}
			if err != nil {
				return err
			}
			sent, due = wanted, false
		}
		select {
		case <-changed:
		case <-again.C:
			due = true
		case <-ctx.Done():
			return nil
		}
	}
}
