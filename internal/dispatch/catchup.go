package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/broker"
	"github.com/metrelay/metrelay/internal/journal"
	"github.com/metrelay/metrelay/topology"
)

const (
	// saveEvery reports, the position is stored: the most that a crash repeats.
	saveEvery = 2000
	// saveAfter keeps the position of a subscriber that wants little from falling out of the journal.
	saveAfter  = time.Minute
	offerEvery = 500 * time.Millisecond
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
	if c.outlets, err = c.openOutlets(own); err != nil {
		return err
	}
	reader, err := c.attach(ctx)
	if err != nil {
		return err
	}
	for {
		entries, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if err := c.pay(ctx, e); err != nil {
				return err
			}
			if all, err := c.debts.paid(c.name, e.ID); all || err != nil {
				return err
			}
			if c.at.After = e.Position; c.unsaved >= saveEvery || time.Since(c.savedAt) > saveAfter {
				if err := c.save(); err != nil {
					return err
				}
			}
		}
	}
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
		c.name, c.at.After.Time.Format(time.RFC3339)))
}

func (c *catchUp) save() error {
	c.unsaved, c.savedAt = 0, time.Now()
	return c.debts.save(c.name, c.at)
}

// pay delivers what an entry owes the subscriber, however long that takes.
func (c *catchUp) pay(ctx context.Context, e *journal.Entry) error {
	owed, err := c.owed(e)
	if err != nil || len(owed) == 0 {
		return err
	}
	reports, err := e.Reports()
	if err != nil {
		c.reportGap()
		c.Log.Error().Err(err).Send()
	}
	if c.at.PartOf != e.ID {
		c.at.PartOf, c.at.Part = e.ID, nil
	}
	var places []int
	for i := range reports {
		if owed.Has(i) && !c.at.Part.Has(i) {
			places = append(places, i)
		}
	}
	for most := len(places); len(places) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		offer := copies{places: places[:min(most, len(places))]}
		if offer.to, err = c.subscription(); err != nil {
			return err
		}
		if age := time.Duration(offer.to.MaxAge); age > 0 && time.Since(e.Time) > age {
			return nil
		}
		if offer.confirms, err = c.outlets.publish(offer.to, reports, offer.places); err != nil {
			return err
		}
		refused, why, err := c.outlets.await(offer)
		if err != nil {
			return err
		}
		for _, place := range offer.places {
			if _, no := slices.BinarySearch(refused, place); !no {
				c.at.Part, c.unsaved = c.at.Part.With(place), c.unsaved+1
			}
		}
		places, most = slices.DeleteFunc(places, c.at.Part.Has), 8*most
		if why != nil { // Knock with one report until there is room.
			most = 1
			c.waitForRoom(ctx, offer, why, e.Time)
		}
	}
	return nil
}

func (c *catchUp) waitForRoom(ctx context.Context, offer copies, why error, since time.Time) {
	trouble := "its queue " + offer.to.Queue + " is full"
	switch {
	case offer.to.Exchange != "":
		trouble = why.Error()
	case errors.Is(why, broker.ErrUnroutable):
		// A queue that was deleted and declared again has lost its binding.
		if c.outlets.conn.Do(func(ch *amqp.Channel) error { return ch.QueueBind(offer.to.Queue, c.name, c.Names.Out, false, nil) }) == nil {
			trouble = "its queue " + offer.to.Queue + " had lost its binding"
		} else {
			trouble = "its queue " + offer.to.Queue + " is missing"
		}
	}
	c.Alarms.Raise("behind", c.subject(c.name), fmt.Sprintf(
		"%s is behind since %s: %s; its reports wait in the journal, and are lost to it once the journal's retention passes that time",
		c.name, since.Format(time.RFC3339), trouble))
	broker.Sleep(ctx, offerEvery)
}

func (c *catchUp) subscription() (topology.Subscription, error) {
	subs, err := c.subscribers()
	if err != nil {
		return topology.Subscription{}, err
	}
	to, ok := subs.byName[c.name]
	if !ok {
		return to, errUnsubscribed
	}
	return to, nil
}
