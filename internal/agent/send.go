package agent

import (
	"context"
	"math"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// backlogDelay is about how long the backlog may delay a live report.
	backlogDelay = 50 * time.Millisecond
	// directBytes is the most of live reports that go over the first connection, ahead of any warning.
	directBytes = 4 << 10
	// liveDelay is about how long more of them may delay a warning.
	liveDelay = 150 * time.Millisecond
	// liveLinger is how long their connection outlives them.
	liveLinger = 30 * time.Second
	// backlogLinger is how long the backlog's connection outlives it.
	backlogLinger = 5 * time.Second
	// stopGrace is how long confirms are awaited on a stop, to spare consumers the repeats.
	stopGrace = 2 * time.Second
)

// The alarms that say why nothing leaves. A login ends only the first, since the broker may yet refuse a publish.
const (
	dialAlarm    = "connect"
	linkAlarm    = "link"
	refusedAlarm = "refused"
)

// send keeps a connection to the broker and empties the spool into it.
func (a *agent) send(ctx context.Context) error {
	return a.retry(ctx, a.session, func(err error) {
		a.spool.Disconnected()
		if a.conn.Swap(nil) != nil {
			a.alarms.Raise(linkAlarm, "", err.Error())
			return
		}
		a.alarms.Raise(dialAlarm, "", err.Error())
		a.alarms.Clear(linkAlarm, "")
	})
}

// retry calls failed after each failure that another attempt may mend.
func (a *agent) retry(ctx context.Context, attempt func(context.Context) error, failed func(error)) error {
	return broker.Retry(ctx, zerolog.Nop(), func(ctx context.Context) error {
		err := attempt(ctx)
		if spool.MustReopen(err) {
			return broker.Stop(err)
		}
		if err != nil && ctx.Err() == nil {
			failed(err)
		}
		return err
	})
}

func (a *agent) session(ctx context.Context) error {
	s := broker.NewSession(ctx, stopGrace)
	return s.Run(func() error {
		conn, err := s.Dial(a.endpoint)
		if err != nil {
			a.clock.learn(err)
			return err
		}
		a.alarms.Clear(dialAlarm, "")
		if err := a.spool.Connected(); err != nil {
			return err
		}
		a.conn.Store(conn)
		s.Go(func() error { return a.beat(s.Taking, conn) })
		s.Go(func() error { return a.pump(s, conn, a.spool.TakeUrgent) })
		s.Go(func() error { return a.sendLive(s, conn) })
		s.Go(func() error { return a.sendLarge(s, conn) })
		return a.sendBacklog(s, conn)
	})
}

// sendLive uses the first connection while few bytes wait, so that an ordinary station needs no other. What was
// written there cannot be overtaken, so more go over a connection that gives way to warnings.
func (a *agent) sendLive(s *broker.Session, first *broker.Conn) error {
	direct := func(ctx context.Context, size int64) ([]spool.Item, error) {
		return a.spool.TakeLive(ctx, size, directBytes)
	}
	paced := func(ctx context.Context, size int64) ([]spool.Item, error) {
		return a.spool.TakeLive(ctx, size, math.MaxInt64)
	}
	return a.retry(s.Taking, func(ctx context.Context) error {
		for {
			if err := a.pump(s, first, direct); err != nil || ctx.Err() != nil {
				return err
			}
			if err := a.pumpPaced(s, first, liveDelay, until(liveLinger, paced)); err != nil {
				return err
			}
		}
	}, a.raiseLinkAlarm)
}

func (a *agent) sendBacklog(s *broker.Session, first *broker.Conn) error {
	return a.retry(s.Taking, func(ctx context.Context) (err error) {
		for err == nil && a.spool.AwaitBacklog(ctx) {
			err = a.pumpPaced(s, first, backlogDelay, until(backlogLinger, a.spool.TakeBacklog))
		}
		return err
	}, a.raiseLinkAlarm)
}

func (a *agent) raiseLinkAlarm(err error) { a.alarms.Raise(linkAlarm, "", err.Error()) }

// until returns a take that ends once it has had nothing to give for a while.
func until(idle time.Duration, take takeFunc) takeFunc {
	return func(ctx context.Context, size int64) ([]spool.Item, error) {
		ctx, cancel := context.WithTimeout(ctx, idle)
		defer cancel()
		return take(ctx, size)
	}
}

func (a *agent) pumpPaced(outer *broker.Session, first *broker.Conn, delay time.Duration, take takeFunc) error {
	return a.paced(outer, first, delay, func(s *broker.Session, conn *broker.Conn) error {
		return a.pump(s, conn, take)
	})
}

// paced works over a connection of its own, which delays the first by about delay at most. It fails alone,
// as it may when a higher lane starves it on a slow link.
func (a *agent) paced(
	outer *broker.Session, first *broker.Conn, delay time.Duration, work func(*broker.Session, *broker.Conn) error,
) error {
	s := broker.NewSession(outer.Taking, stopGrace)
	defer context.AfterFunc(outer.Open, func() { s.Fail(nil) })()
	return s.Run(func() error {
		conn, err := s.Dial(a.endpoint)
		if err != nil {
			return err
		}
		if _, err := conn.YieldTo(first, delay); err != nil {
			return err
		}
		return work(s, conn)
	})
}
