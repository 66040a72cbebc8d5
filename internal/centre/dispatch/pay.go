package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/topology"
)

// offerEvery is how often a subscriber that takes nothing is tried again.
const offerEvery = 500 * time.Millisecond

// A bill is what a run of entries still owes one subscriber. It is paid in one go: a
// confirm awaited for each entry would let the subscriber fall behind a busy journal for ever.
type bill struct {
	entries []*journal.Entry
	reports []*envelope.Report
	origins []origin // of each report
}

// An origin is where the journal holds a report.
type origin struct {
	entry *journal.Entry
	place int
}

// bill takes the first of the entries, and as many more as leave its reports fitting one bundle.
func (c *catchUp) bill(entries []*journal.Entry) (bill, error) {
	var b bill
	size := 0
	for i, e := range entries {
		owed, err := c.owed(e)
		if err != nil {
			return b, err
		}
		longer := b
		for place, r := range c.reportsOf(e, owed) {
			if owed.Has(place) && !c.at.Parts[e.ID].Has(place) {
				longer.reports, longer.origins = append(longer.reports, r), append(longer.origins, origin{e, place})
				size += bundle.Size(r)
			}
		}
		if size > bundle.MaxSize && i > 0 {
			break
		}
		if b, b.entries = longer, entries[:i+1]; size >= batchSize {
			break
		}
	}
	return b, nil
}

// reportsOf spares an entry that owes nothing its unpacking.
func (c *catchUp) reportsOf(e *journal.Entry, owed journal.Subset) []*envelope.Report {
	if len(owed) == 0 {
		return nil
	}
	reports, err := e.Reports()
	if err != nil {
		c.reportGap()
		c.Log.Error().Err(err).Send()
	}
	return reports
}

// pay delivers a bill's reports, however long that takes.
func (c *catchUp) pay(ctx context.Context, b bill) error {
	unpaid := make([]int, len(b.reports))
	for i := range unpaid {
		unpaid[i] = i
	}
	for most := len(unpaid); len(unpaid) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		to, err := c.subscription()
		if err != nil {
			return err
		}
		unpaid = slices.DeleteFunc(unpaid, func(i int) bool {
			return to.MaxAge > 0 && time.Since(b.origins[i].entry.Time) > time.Duration(to.MaxAge)
		})
		if len(unpaid) == 0 {
			break
		}
		offered := min(most, len(unpaid))
		refused, why, err := c.offer(b, copies{to: to, places: unpaid[:offered]})
		if err != nil {
			return err
		}
		unpaid, most = append(refused, unpaid[offered:]...), 8*offered
		if why != nil { // Knock with one report until there is room.
			most = 1
			c.waitForRoom(ctx, to, why, b.origins[unpaid[0]].entry.Time)
		}
	}
	return nil
}

// offer publishes some of a bill's reports, and notes in the position those that were taken.
func (c *catchUp) offer(b bill, some copies) (refused []int, why, err error) {
	if some.confirms, err = c.outlets.publish(some.to, b.reports, some.places); err != nil {
		return nil, nil, err
	}
	if refused, why, err = c.outlets.await(some); err != nil {
		return nil, nil, err
	}
	if c.at.Parts == nil {
		c.at.Parts = map[string]journal.Subset{}
	}
	for _, i := range some.places {
		if _, no := slices.BinarySearch(refused, i); !no {
			from := b.origins[i]
			c.at.Parts[from.entry.ID] = c.at.Parts[from.entry.ID].With(from.place)
			c.unsaved++
		}
	}
	return refused, why, nil
}

func (c *catchUp) waitForRoom(ctx context.Context, to topology.Subscription, why error, since time.Time) {
	trouble := "its queue " + to.Queue + " is full"
	switch {
	case to.Exchange != "":
		trouble = why.Error()
	case errors.Is(why, broker.ErrUnroutable):
		// A queue that was deleted and declared again has lost its binding.
		if c.outlets.conn.Do(
			func(ch *amqp.Channel) error { return ch.QueueBind(to.Queue, c.name, c.Names.Out, false, nil) },
		) == nil {
			trouble = "its queue " + to.Queue + " had lost its binding"
		} else {
			trouble = "its queue " + to.Queue + " is missing"
		}
	}
	c.Alarms.Raise("behind", c.subject(c.name), fmt.Sprintf(
		"%s is behind since %s: %s; its reports wait in the journal, and are lost to it once the journal's retention passes that time",
		c.name,
		since.Format(time.RFC3339),
		trouble,
	))
	c.fallBack()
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
