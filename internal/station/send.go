package station

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/broker"
	"github.com/metrelay/metrelay/internal/spool"
)

const (
	// backlogDelay is about how long the backlog may delay a live report.
	backlogDelay = 50 * time.Millisecond
	// backlogLinger is how long the second connection outlives the backlog.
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
		s.Go(func() error { return a.pump(s, conn, a.spool.TakeFresh) })
		// The backlog's connection fails alone, as it may when a large live report starves it on a slow link.
		return a.retry(s.Taking, func(ctx context.Context) (err error) {
			for err == nil && a.spool.AwaitBacklog(ctx) {
				err = a.drainBacklog(s, conn)
			}
			return err
		}, func(err error) { a.alarms.Raise(linkAlarm, "", err.Error()) })
	})
}

// drainBacklog sends the backlog over a second connection that gives way to the first.
func (a *agent) drainBacklog(outer *broker.Session, live *broker.Conn) error {
	s := broker.NewSession(outer.Taking, stopGrace)
	defer context.AfterFunc(outer.Open, func() { s.Fail(nil) })()
	return s.Run(func() error {
		conn, err := s.Dial(a.endpoint)
		if err != nil {
			return err
		}
		if err := conn.YieldTo(live, backlogDelay); err != nil {
			return err
		}
		return a.pump(s, conn, func(ctx context.Context, size int64) ([]spool.Item, error) {
			ctx, cancel := context.WithTimeout(ctx, backlogLinger)
			defer cancel()
			return a.spool.TakeBacklog(ctx, size)
		})
	})
}
