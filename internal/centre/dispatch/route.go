package dispatch

import (
	"fmt"
	"maps"
	"slices"

	"github.com/metrelay/metrelay/internal/centre/downlink"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/match"
	"github.com/metrelay/metrelay/topology"
)

// subscribers are a topic's subscriptions, in the matcher's order.
type subscribers struct {
	list    []topology.Subscription
	byName  map[string]topology.Subscription
	filters map[string]*match.Filter
	matcher *match.Matcher
}

func (d *Dispatcher) newSubscribers(byName map[string]topology.Subscription) *subscribers {
	s := &subscribers{byName: byName, filters: map[string]*match.Filter{}}
	var filters []*match.Filter
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		filter, err := match.Parse(byName[name].Filter)
		if err != nil {
			d.Alarms.Raise(
				"filter",
				d.subject(name),
				fmt.Sprintf("%s gets nothing until it subscribes again: %v", name, err),
			)
			continue
		}
		d.Alarms.Clear("filter", d.subject(name))
		s.filters[name] = filter
		s.list, filters = append(s.list, byName[name]), append(filters, filter)
	}
	s.matcher = match.New(d.Stations, filters...)
	return s
}

// subject names a subscription in an alarm.
func (d *Dispatcher) subject(subscription string) string { return d.Names.Topic + "/" + subscription }

// copies are the reports of a batch that one subscriber wants, by their places in it.
type copies struct {
	to       topology.Subscription
	places   []int
	confirms []*broker.Confirm
}

// route publishes a batch's copies, its rejects and what it sets aside, and waits for no confirm.
func (s *session) route(b *batch) error {
	b.confirms = append(s.own.Publish(b.rejects.Messages...), s.setAside(b)...)
	if len(b.reports) == 0 {
		return nil
	}
	subs, err := s.subscribers()
	if err != nil {
		return err
	}
	wishes, err := s.wishes()
	if err != nil {
		return err
	}
	b.entry = journal.NewEntry(journal.Delivered, b.reports...)
	b.entry.Fetched = b.from.queue == s.Names.Remote
	for _, c := range s.match(subs, wishes, b) {
		if s.started.awaited(c.to) { // It will find these in the journal.
			continue
		}
		if s.debts.addIfBehind(c.to.Name, b) {
			b.owe(c.to.Name, c.places...)
			continue
		}
		if c.confirms, err = b.from.outlets.publish(c.to, b.reports, c.places); err != nil {
			return err
		}
		b.copies = append(b.copies, c)
	}
	return nil
}

func (s *session) match(subs *subscribers, wishes downlink.Wishes, b *batch) []copies {
	var all []copies
	var matched []int
	slots := map[int]int{}
	for place, r := range b.reports {
		matched = subs.matcher.Match(r, matched)
		for _, i := range matched {
			switch to := &subs.list[i]; {
			case b.entry.Fetched && !to.Remote, to.Province && !wishes.Want(to.Name, r):
				continue
			case to.Exchange == s.Names.Exchange && (b.entry.Fetched || !b.bundled.Has(place)):
				continue // A report that came singly has been through the topic's exchange already, and a fetched one would go back up.
			}
			slot, ok := slots[i]
			if !ok {
				slot, slots[i] = len(all), len(all)
				all = append(all, copies{to: subs.list[i]})
			}
			all[slot].places = append(all[slot].places, place)
		}
	}
	return all
}
