package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// A subscriber that refuses is tried with one report, after a wait that doubles. Each try of an
	// exchange repeats that report in its other queues, so it is the rarer.
	firstTry           = 50 * time.Millisecond
	longestTry         = time.Second
	longestExchangeTry = time.Minute
	// holdFor is well within the time for which the broker lets a bundle stay unacknowledged.
	holdFor = 10 * time.Minute
	// A subscriber has caught up once its overflow has been empty for calmFor. The queues go after removeAfter.
	calmFor     = time.Second
	removeAfter = 10 * time.Minute
)

// A drain gives one subscriber what waits in its overflow, over a connection of its own.
type drain struct {
	subscriber *Subscriber
	session    *broker.Session
	client     broker.Client
	pace       pace

	held       [ranks]*heldLoad
	behind     time.Time // since when, if it is
	emptySince time.Time
	nextTry    time.Duration
}

// A heldLoad has had the reports taken out that the subscriber has got. Were its bundles returned to their queue
// whole, those reports would be repeated without end.
type heldLoad struct {
	*overflow.Load
	taken time.Time
	begun bool
}

func (s *Subscriber) drainWhenFilled(ctx context.Context) {
	d := s.dispatcher
	defer d.Alarms.Clear("behind", d.subject(s.name))
	defer d.Alarms.Clear("dropped", d.subject(s.name))
	log := d.Log.With().Str("subscription", s.name).Logger()
	for {
		select {
		case <-s.overflow.Filled():
		case <-ctx.Done():
			return
		}
		_ = broker.Sessions(ctx, log, stopWait, func(session *broker.Session) error { // No error of a drain is final.
			client, err := session.Connect(d.Dial, largestStep)
			if err != nil {
				return err
			}
			s.overflow.Recheck()
			return (&drain{subscriber: s, session: session, client: client, pace: newPace(s)}).run()
		})
	}
}

// run returns when the overflow has been removed, or the session stops.
func (r *drain) run() error {
	for r.session.Taking.Err() == nil {
		route := r.subscriber.Route()
		rank, err := r.next(route)
		switch {
		case err != nil:
		case rank < ranks:
			err = r.step(route, rank)
		default:
			var removed bool
			if removed, err = r.idle(route); removed {
				return nil
			}
		}
		if err == nil {
			err = r.putBack(func(load *heldLoad) bool { return time.Since(load.taken) > holdFor })
		}
		if err != nil {
			return err
		}
	}
	return r.putBack(func(load *heldLoad) bool { return load.begun && !r.subscriber.removed.Load() })
}

// next returns the first rank of which a load is held, or ranks if there is none.
func (r *drain) next(route *routing.Route) (int, error) {
	s := r.subscriber
	for rank := 0; rank < ranks; {
		if rank == rankUnfiltered && route.Broken != nil {
			break
		}
		if r.held[rank] != nil {
			return rank, nil
		}
		load, err := s.overflow.Take(r.session.Open, r.client, s.dispatcher.store(r.client), rank)
		if err != nil {
			return 0, err
		}
		if load == nil {
			rank++
			continue
		}
		if rank == rankUnfiltered {
			load.Reports = slices.DeleteFunc(load.Reports, func(r *envelope.Report) bool { return !route.Wants(r) })
		}
		r.held[rank] = &heldLoad{Load: load, taken: time.Now()}
		r.fallBehind(cmp.Or(load.Since, time.Now()))
	}
	return ranks, nil
}

// step offers the subscriber some of a held load, and acks that once all of it is taken.
func (r *drain) step(route *routing.Route, rank int) error {
	s, load := r.subscriber, r.held[rank]
	if len(load.Reports) == 0 {
		r.held[rank] = nil
		return load.Ack()
	}
	count, err := r.pace.allow(r.session.Taking, r.client, route, load.Reports)
	if count == 0 {
		return err
	}
	// What came while the filter could not be used may hold both reports and pieces, which can go different ways.
	if piece := slices.IndexFunc(load.Reports[:count], (*envelope.Report).IsPiece); piece > 0 {
		count = piece
	}
	offered := &copies{to: s, route: route, reports: load.Reports[:count]}
	for _, report := range offered.reports {
		if !report.IsUrgent() {
			report.Lane = envelope.LaneBacklog
		}
	}
	offered.publish(r.client, routing.NewWriter(s.dispatcher.Names))
	refusal, err := offered.await(r.client)
	if errors.Is(err, broker.ErrUnconfirmed) {
		r.waitAfter(err, route)
	}
	if err != nil {
		return err
	}
	load.begun = load.begun || len(offered.late) < count
	load.Reports = append(offered.late, load.Reports[count:]...)
	s.refusing.Store(refusal != nil && !route.BestEffort())
	if refusal == nil {
		r.nextTry = 0
		return nil
	}
	r.waitAfter(refusal, route)
	return nil
}

func (r *drain) waitAfter(refusal error, route *routing.Route) {
	d, trouble, longest := r.subscriber.dispatcher, route.Trouble(refusal), longestTry
	if route.Exchange != "" {
		longest = longestExchangeTry
	} else if errors.Is(refusal, broker.ErrUnroutable) && r.subscriber.attach(r.client) {
		trouble = "its queue " + route.Queue + " had lost its binding" // as one does that is deleted and declared again
	}
	d.Alarms.Raise("behind", d.subject(route.Name), fmt.Sprintf("%s is behind since %s: %s; its reports wait in %s",
		route.Name, r.behind.UTC().Format(time.RFC3339), trouble, d.Names.Overflow(route.Name)[rankOthers]))
	r.pace.restart()
	r.nextTry = min(max(2*r.nextTry, firstTry), longest)
	broker.Sleep(r.session.Taking, r.nextTry)
}

// putBack moves what is left of some held loads to the end of their queues.
func (r *drain) putBack(which func(*heldLoad) bool) error {
	s := r.subscriber
	for rank, load := range r.held {
		if load == nil || !which(load) {
			continue
		}
		if err := s.overflow.Fill(r.session.Open, s.dispatcher.store(r.client), rank, load.Reports); err != nil {
			return err
		}
		r.held[rank] = nil
		if err := load.Ack(); err != nil {
			return err
		}
	}
	return nil
}

func (r *drain) fallBehind(since time.Time) {
	r.emptySince = time.Time{}
	if r.behind.IsZero() {
		r.behind = since
		r.noteBehind()
	}
}

// noteBehind only informs operators, so its failure holds up no report.
func (r *drain) noteBehind() {
	s := r.subscriber
	if err := s.dispatcher.Records.NoteBehind(s.name, r.behind); err != nil {
		s.dispatcher.Log.Warn().Str("subscription", s.name).Msgf("cannot note whether it is behind: %v", err)
	}
}

// idle waits a moment for more, and reports whether it has removed the overflow.
func (r *drain) idle(route *routing.Route) (removed bool, err error) {
	s, d := r.subscriber, r.subscriber.dispatcher
	s.refusing.Store(false)
	r.emptySince = cmp.Or(r.emptySince, time.Now())
	switch empty := time.Since(r.emptySince); {
	case route.Broken != nil:
		r.fallBehind(time.Now())
	case empty > removeAfter:
		removed, err = s.overflow.Remove(r.client, r.emptySince)
		r.emptySince = time.Time{}
		return removed, err
	case empty >= calmFor:
		r.behind = time.Time{}
		r.noteBehind()
		d.Alarms.Clear("behind", d.subject(s.name))
	}
	select {
	case <-s.overflow.Filled():
	case <-time.After(calmFor):
		s.overflow.Recheck()
	case <-r.session.Taking.Done():
	}
	return false, nil
}
