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
	return broker.Retry(ctx, zerolog.Nop(), func(ctx context.Context) error {
		err := a.session(ctx)
		connected := a.conn.Swap(nil) != nil
		a.spool.Disconnected()
		if spool.MustReopen(err) {
			return broker.Stop(err)
		}
		if err != nil && ctx.Err() == nil {
			a.raiseLinkAlarm(err, connected)
		}
		return err
	})
}

func (a *agent) raiseLinkAlarm(err error, connected bool) {
	if connected {
		a.alarms.Raise(linkAlarm, "", err.Error())
		return
	}
	a.alarms.Raise(dialAlarm, "", err.Error())
	a.alarms.Clear(linkAlarm, "")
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
		for err == nil && a.spool.AwaitBacklog(s.Taking) {
			err = a.drainBacklog(s, conn)
		}
		return err
	})
}

// drainBacklog sends the backlog over a second connection that gives way to the first.
func (a *agent) drainBacklog(s *broker.Session, live *broker.Conn) error {
	conn, err := a.endpoint.Dial(s.Open)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.YieldTo(live, backlogDelay); err != nil {
		return err
	}
	return a.pump(s, conn, func(ctx context.Context, size int64) ([]spool.Item, error) {
		ctx, cancel := context.WithTimeout(ctx, backlogLinger)
		defer cancel()
		return a.spool.TakeBacklog(ctx, size)
	})
}
