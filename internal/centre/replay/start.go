package replay

import (
	"context"
	"errors"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/dispatch"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
)

// The kinds of record that a subscription with a From has, under its name.
const (
	// StartedKind holds the From, once all the reports since then are in its overflow or its queue.
	StartedKind = "started"
	// StartingKind holds what is left until then.
	StartingKind = "starting"
)

const (
	// saveEvery bounds what a restart repeats of a long start.
	saveEvery = 5 * time.Second
	// disorder is how far out of order the times of the journal's entries may be.
	disorder = time.Minute
)

// A period is the arrival times of the reports that a new subscriber has yet to be given.
type period struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// HeldSince is how far back the journal reached at the outset. What came before was never promised.
	HeldSince time.Time `json:"held_since,omitzero"`
}

// owedFrom is the time from which the journal must hold all entries, or zero if that is not known.
func (left period) owedFrom() time.Time {
	if left.HeldSince.IsZero() || left.HeldSince.After(left.From) {
		return left.HeldSince
	}
	return left.From
}

// Start gives a new subscriber the reports since its From, by way of its overflow. It is a [dispatch.Dispatcher.Start].
func (p *Replayer) Start(ctx context.Context, s *dispatch.Subscriber) {
	name := s.Route().Name
	p.subscribers.Store(name, s)
	defer p.subscribers.CompareAndDelete(name, s)
	_ = broker.Retry(ctx, p.Log, func(ctx context.Context) error { // No error here is final.
		if err := p.convert(ctx, s); err != nil {
			return err
		}
		return p.start(ctx, s)
	})
	<-ctx.Done()
}

func (p *Replayer) start(ctx context.Context, s *dispatch.Subscriber) error {
	route := s.Route()
	if route.From.IsZero() {
		return nil
	}
	started, _, err := stored[time.Time](p.Records, StartedKind, route.Name)
	if err != nil || started.Equal(route.From) {
		return err
	}
	left, begun, err := stored[period](p.Records, StartingKind, route.Name)
	if err == nil && !begun {
		left, err = p.wholePeriod(ctx, s, route.From)
	}
	if err == nil {
		err = p.giveSince(ctx, s, left)
	}
	if err == nil {
		err = record.Save(p.Records, StartedKind, route.Name, route.From)
	}
	if err != nil {
		return err
	}
	return p.Records.Delete(StartingKind, route.Name)
}

func (p *Replayer) wholePeriod(ctx context.Context, s *dispatch.Subscriber, from time.Time) (period, error) {
	until, err := s.AwaitLive(ctx)
	if err != nil {
		return period{}, err
	}
	if _, err := p.Journal.Mark(ctx); err != nil { // An empty journal has no first entry.
		return period{}, err
	}
	oldest, err := p.Journal.First(ctx, journal.Oldest())
	if err != nil {
		return period{}, err
	}
	return period{From: from, Until: until, HeldSince: oldest.Time}, nil
}

func (p *Replayer) giveSince(ctx context.Context, s *dispatch.Subscriber, left period) error {
	name, from := s.Route().Name, left.From
	if err := record.Save(p.Records, StartingKind, name, left); err != nil {
		return err
	}
	saved := time.Now()
	return p.give(ctx, s, left, func(e *journal.Entry, route *routing.Route, _ int, r *envelope.Report) bool {
		return !e.Time.Before(from) && e.Time.Before(left.Until) && wants(route, e, r)
	}, func(through time.Time) error {
		if time.Since(saved) < saveEvery || through.Add(-disorder).Before(from) {
			return nil
		}
		saved = time.Now()
		left.From = through.Add(-disorder)
		return record.Save(p.Records, StartingKind, name, left)
	})
}

func wants(route *routing.Route, e *journal.Entry, r *envelope.Report) bool {
	return (!e.Fetched || route.Remote) && route.Wants(r)
}

// A choice says whether a subscriber gets the report at a place in an entry.
type choice func(e *journal.Entry, route *routing.Route, place int, r *envelope.Report) bool

// give puts into a subscriber's overflow what is chosen of the journal, from left.From to its end. It calls progress
// with the time of an entry up to which that is done.
func (p *Replayer) give(
	ctx context.Context, s *dispatch.Subscriber, left period, chosen choice, progress func(time.Time) error,
) error {
	client, err := p.Journal.Endpoint.Connect(ctx, replayStep)
	if err != nil {
		return err
	}
	defer client.Close()
	gathered := gatherer{send: func(reports []*envelope.Report) error { return s.Give(ctx, client, reports) }}
	raise := func(why string) error { return p.NoteGap(s.Route().Name, why) }
	watch := gapWatch{journal: p.Journal, owedFrom: left.owedFrom(), raise: raise}
	_, err = p.Journal.Since(ctx, left.From.Add(-lookBack), func(e *journal.Entry) error {
		if err := watch.see(ctx, e); err != nil {
			return err
		}
		route := awaitFilter(ctx, s)
		if route.MaxAge > 0 && time.Since(e.Time) > time.Duration(route.MaxAge) {
			return nil
		}
		reports, damage := pick(e, func(place int, r *envelope.Report) bool { return chosen(e, route, place, r) })
		if e.Kind == journal.Large && len(reports) > 0 {
			if err := p.giveFile(ctx, route.Name, e, &gathered); err != nil {
				return err
			}
			return progress(e.Time)
		}
		if damage != nil {
			if err := raise(damage.Error()); err != nil {
				return err
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if sent, err := gathered.add(reports); !sent || err != nil {
			return err
		}
		return progress(e.Time)
	})
	if gap, dropped := errors.AsType[journal.Gap](err); dropped {
		err = raise(gap.Error())
	}
	if err != nil {
		return err
	}
	return gathered.flush()
}

// awaitFilter returns a subscriber's route once its filter can be used, or ctx ends.
func awaitFilter(ctx context.Context, s *dispatch.Subscriber) *routing.Route {
	route := s.Route()
	for route.Broken != nil && broker.Sleep(ctx, time.Second) {
		route = s.Route()
	}
	return route
}

// NoteGap records why a subscriber lacks reports. Its alarm stands until an operator ends it.
func (p *Replayer) NoteGap(subscription, why string) error {
	return record.Save(p.Records, overflow.GapKind, subscription, why)
}

// stored returns one record's value, and whether there is one.
func stored[T any](view *record.View, kind, name string) (value T, found bool, err error) {
	values, err := record.Decode[T](view.Records(), kind)
	value, found = values[name]
	return value, found, err
}
