package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// saveEvery reports, the position is stored: the most that a crash repeats.
	saveEvery = 2000
	// saveAfter keeps the position of a subscriber that wants little from falling out of the journal.
	saveAfter = time.Minute
	// A subscriber that has been no more than near behind dispatch for nearFor may hold it up for longestHold.
	near        = 500 * time.Millisecond
	nearFor     = 2 * time.Second
	longestHold = time.Second
)

var errUnsubscribed = errors.New("the subscription was removed")

// A catchUp feeds one subscriber from the journal, over connections of its own.
type catchUp struct {
	*session
	name    string
	at      position
	unsaved int
	savedAt time.Time
	outlets *outlets

	nearSince time.Time
	endHold   context.CancelFunc
}

// catchUp returns when the subscriber is owed nothing more, or the session stops.
func (s *session) catchUp(name string, from position) error {
	c := &catchUp{session: s, name: name, at: from, savedAt: time.Now()}
	defer s.Alarms.Clear("behind", s.subject(name))
	return broker.Retry(s.Taking, s.Log.With().Str("subscription", name).Logger(), func(ctx context.Context) error {
		own := broker.NewSession(ctx, stopWait)
		err := own.Run(func() error { return c.run(own) })
		if errors.Is(err, errUnsubscribed) {
			err = s.debts.forgive(name)
		} else if err != nil {
			err = errors.Join(err, c.save())
		}
		return err
	})
}

func (c *catchUp) run(own *broker.Session) (err error) {
	ctx := own.Taking
	if c.outlets, err = c.openOutlets(own, liveWindow); err != nil {
		return err
	}
	reader, err := c.attach(ctx)
	if err != nil {
		return err
	}
	c.fallBack()
	for {
		entries, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		for len(entries) > 0 {
			bill, err := c.bill(entries)
			if err == nil {
				err = c.pay(ctx, bill)
			}
			if err != nil {
				return err
			}
			if all, err := c.advance(bill.entries); all || err != nil {
				return err
			}
			entries = entries[len(bill.entries):]
		}
		c.meetThePresent(ctx)
	}
}

// advance moves the position past entries that are paid, and reports whether that was the last debt.
func (c *catchUp) advance(paid []*journal.Entry) (all bool, err error) {
	for _, e := range paid {
		c.at.After = e.Position
		delete(c.at.Parts, e.ID)
		if all, err := c.debts.paid(c.name, e.ID); all || err != nil {
			return all, err
		}
	}
	if c.unsaved >= saveEvery || time.Since(c.savedAt) > saveAfter {
		return false, c.save()
	}
	return false, nil
}

// attach goes by time if the position's entry is gone: to retention, or with the journal's tail in a power cut.
func (c *catchUp) attach(ctx context.Context) (*journal.Reader, error) {
	byTime := journal.AtTime(c.at.After.Time.Add(-time.Minute))
	if c.at.After.ID == "" { // A start from the past has no entry yet.
		return c.journal.Read(ctx, byTime)
	}
	end, err := c.journal.Mark(ctx)
	if err != nil {
		return nil, err
	}
	err = c.journal.Check(ctx, c.at.After, end)
	if errors.Is(err, journal.ErrGone) {
		c.reportGap()
		return c.journal.Read(ctx, byTime)
	}
	if err != nil {
		return nil, err
	}
	return c.journal.Read(ctx, journal.AtOffset(c.at.After.Offset+1))
}

func (c *catchUp) reportGap() {
	c.Alarms.Raise("gap", c.subject(c.name), fmt.Sprintf(
		"the journal no longer holds what %s was owed from %s on; it gets what is left, and the rest must be sent again from upstream",
		c.name,
		c.at.After.Time.Format(time.RFC3339),
	))
}

func (c *catchUp) save() error {
	c.unsaved, c.savedAt = 0, time.Now()
	return c.debts.save(c.name, c.at)
}

// meetThePresent makes dispatch wait a moment for a subscriber that keeps just behind it. Under a
// steady flow a newer debt is always on its way, so the last one would never be paid.
func (c *catchUp) meetThePresent(ctx context.Context) {
	if time.Since(c.at.After.Time) > near {
		c.fallBack()
	}
	if time.Since(c.nearSince) < nearFor {
		return
	}
	c.fallBack()
	ctx, c.endHold = context.WithTimeout(ctx, longestHold)
	go func() {
		if c.working.Acquire(ctx, workingSize) == nil {
			<-ctx.Done()
			c.working.Release(workingSize)
		}
	}()
}

// fallBack notes that the subscriber is not about to catch up, and lets dispatch go on.
func (c *catchUp) fallBack() {
	if c.nearSince = time.Now(); c.endHold != nil {
		c.endHold()
	}
}
