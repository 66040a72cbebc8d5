package station

import (
	"context"
	"errors"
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

// linkAlarm says why nothing leaves. A login does not end it, since the broker may yet refuse the first publish.
const linkAlarm = "link"

// send keeps a connection to the broker and empties the spool into it.
func (a *agent) send(ctx context.Context) error {
	return broker.Retry(ctx, zerolog.Nop(), func(ctx context.Context) error {
		err := a.session(ctx)
		a.spool.Disconnected()
		if errors.Is(err, spool.ErrDamaged) {
			return broker.Stop(err)
		}
		if err != nil && ctx.Err() == nil {
			a.alarms.Raise(linkAlarm, "", err.Error())
		}
		return err
	})
}

func (a *agent) session(ctx context.Context) error {
	defer a.conn.Store(nil)
	s := broker.NewSession(ctx, stopGrace)
	return s.Run(func() error {
		conn, err := s.Dial(a.endpoint)
		if err != nil {
			return err
		}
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
