package uplink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	alarmKind = "uplink"
	// How much each lane may add to the wait at the link's bottleneck. The backlog's is the smaller, so it gives way.
	liveQueueing    = 150 * time.Millisecond
	backlogQueueing = 60 * time.Millisecond
	// window is the most messages that a lane leaves unconfirmed. Only plain mode reaches it.
	window = 2000
	// returnEvery is how often an uplink on its backup tries the first address.
	returnEvery = 5 * time.Second
)

// errRelink ends a link that has not failed.
var errRelink = errors.New("the link is to be made anew")

// keepLink keeps the link up until the session stops, but for pauses.
func (p *province) keepLink() error {
	u := p.uplink
	return broker.Retry(p.session.Taking, u.Log, func(ctx context.Context) error {
		err := errRelink
		for errors.Is(err, errRelink) && u.awaitResume(ctx) {
			link := broker.NewSession(ctx, stopWait)
			unwatch := context.AfterFunc(p.session.Open, func() { link.Fail(p.session.Open.Err()) })
			err = link.Run(func() error { return p.runLink(link) })
			unwatch()
		}
		if ctx.Err() == nil {
			u.alarm("the uplink is down, and reports wait in the province: %v", err)
		}
		return err
	})
}

// awaitResume reports false if ctx ends during a pause.
func (u *Uplink) awaitResume(ctx context.Context) bool {
	for ctx.Err() == nil {
		since, changed := u.Paused()
		if since.IsZero() {
			return true
		}
		u.alarm(`the uplink is paused since %s, and reports wait in the province; "metctl uplink resume" sends them`,
			since.Format(time.RFC3339))
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

func (u *Uplink) alarm(format string, args ...any) {
	u.Alarms.Raise(alarmKind, u.Names.Topic, fmt.Sprintf(format, args...))
}

// runLink runs the three lanes until one fails or the link is no longer wanted.
func (p *province) runLink(link *broker.Session) error {
	u := p.uplink
	dial, onBackup := u.National, false
	first, err := link.Connect(dial, window)
	if firstErr := err; err != nil && u.Backup != nil {
		dial, onBackup = u.Backup, true
		first, err = link.Connect(dial, window)
		if err != nil {
			err = errors.Join(firstErr, err)
		}
	}
	if err != nil {
		return broker.Soon(err)
	}
	near, err := link.Connect(u.Local, 1) // It publishes nothing, so an alarm does not stop it.
	if err != nil {
		return err
	}
	var all [lanes]*lane
	for number := range all {
		l := &lane{province: p, link: link, number: number, near: near}
		all[number] = l
		link.Go(func() error {
			if err := l.connect(dial, first); err != nil {
				return err
			}
			return l.run()
		})
	}
	link.Stop(u.supervise(link.Taking, all, first.Address(), onBackup))
	return nil
}

func (l *lane) connect(dial broker.Dialer, first broker.Client) (err error) {
	l.far = first
	if l.number != urgent {
		if l.far, err = l.link.Connect(dial, window); err != nil {
			return err
		}
		l.trip, err = l.far.YieldTo(first, [lanes]time.Duration{live: liveQueueing, backlog: backlogQueueing}[l.number])
	}
	l.connected.Store(err == nil)
	return err
}

// supervise keeps the alarm true while the link stands, and ends the link for a pause or a better address.
func (u *Uplink) supervise(ctx context.Context, all [lanes]*lane, address string, onBackup bool) error {
	tick, tried := time.NewTicker(time.Second), time.Now()
	defer tick.Stop()
	for {
		since, changed := u.Paused()
		if !since.IsZero() {
			return errRelink
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
			continue
		case <-tick.C:
		}
		switch {
		case all[urgent].heldUp() || all[live].heldUp() || all[backlog].heldUp():
			u.alarm("the national broker at %s takes nothing for now: it has an alarm, or a full queue", address)
		case onBackup:
			u.alarm("the uplink is on its backup address %s, and returns to the first by itself", address)
		default:
			u.Alarms.Clear(alarmKind, u.Names.Topic)
		}
		if onBackup && time.Since(tried) > returnEvery {
			if back, err := u.National(ctx, 1); err == nil {
				back.Close()
				return errRelink
			}
			tried = time.Now()
		}
	}
}

func (l *lane) heldUp() bool { return l.refusing.Load() || l.connected.Load() && l.far.Blocked() }
