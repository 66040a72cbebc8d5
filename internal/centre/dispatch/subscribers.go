package dispatch

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

const (
	// followEvery notices a new station list, which comes with no change of the records.
	followEvery = time.Second
	// The last active server may make an overflow for as long as it settles, so they are looked for again after that.
	// Later looks are rare, since the broker logs an error for each queue that it does not have.
	discoverAgain = stopWait + 10*time.Second
	discoverEvery = time.Hour
)

// A table is the routes of one moment, with the subscriber of each.
type table struct {
	version     uint32
	routes      *routing.Routes
	subscribers []*Subscriber
}

// subscribers keeps the table current, and a drain running for each subscriber in it.
type subscribers struct {
	dispatcher *Dispatcher
	ctx        context.Context // of the drains
	running    sync.WaitGroup

	mu       sync.Mutex
	table    *table
	filters  alarm.Group
	underWay map[*batch]bool
}

func newSubscribers(ctx context.Context, d *Dispatcher) *subscribers {
	return &subscribers{
		dispatcher: d, ctx: ctx, table: &table{}, filters: alarm.Group{Set: d.Alarms}, underWay: map[*batch]bool{},
	}
}

// close waits for the drains, once their context has ended.
func (all *subscribers) close() {
	all.running.Wait()
	all.filters.Show(nil)
}

// begin gives a batch its time and table. It is under way until end.
func (all *subscribers) begin(b *batch) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if err := all.update(); err != nil {
		return err
	}
	b.time, b.table, all.underWay[b] = time.Now(), all.table, true
	return nil
}

func (all *subscribers) end(group []*batch) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, b := range group {
		delete(all.underWay, b)
	}
}

func (all *subscribers) underWayBefore(t time.Time) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	for b := range all.underWay {
		if b.time.Before(t) {
			return true
		}
	}
	return false
}

func (all *subscribers) current() (*table, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	err := all.update()
	return all.table, err
}

// follow keeps the table current while no report comes.
func (all *subscribers) follow(ctx context.Context) error {
	for {
		changed := all.dispatcher.Records.Changed()
		_, _ = all.current() // The pipelines report its error.
		select {
		case <-changed:
		case <-time.After(followEvery):
		case <-ctx.Done():
			return nil
		}
	}
}

// update is called with the lock held.
func (all *subscribers) update() error {
	d := all.dispatcher
	routes, err := d.Records.Routes()
	if err != nil || routes == all.table.routes {
		return err
	}
	before, broken := map[string]*Subscriber{}, map[[2]string]string{}
	for _, s := range all.table.subscribers {
		before[s.name] = s
	}
	next := &table{version: all.table.version + 1, routes: routes}
	for _, route := range routes.List {
		s := before[route.Name]
		if s != nil && s.Route().From.Equal(route.From) {
			s.route.Store(route)
			delete(before, route.Name)
		} else {
			s = all.add(route)
		}
		next.subscribers = append(next.subscribers, s)
		if route.Broken != nil {
			broken[[2]string{"filter", d.subject(route.Name)}] = fmt.Sprintf(
				"%s gets nothing until its filter or the station list is mended; unless it is best effort, "+
					"all reports are held for it meanwhile: %v", route.Name, route.Broken)
		}
	}
	for _, s := range before {
		s.removed.Store(true)
		s.stop()
	}
	all.table = next
	all.filters.Show(broken)
	return nil
}

func (all *subscribers) add(route *routing.Route) *Subscriber {
	d := all.dispatcher
	ctx, stop := context.WithCancel(all.ctx)
	s := &Subscriber{
		dispatcher: d, name: route.Name, liveSince: time.Now(), stop: stop,
		overflow: overflow.NewWithPieces(d.Budget, bundle.ForLink, d.Names.Overflow(route.Name)...),
	}
	s.route.Store(route)
	all.running.Go(func() { s.drainWhenFilled(ctx) })
	if d.Start != nil {
		all.running.Go(func() { d.Start(ctx, s) })
	}
	return s
}

// discoverOverflows finds what waited before this server was active. It is one session for [broker.Retry].
func (all *subscribers) discoverOverflows(ctx context.Context) error {
	for wait := discoverAgain; ; wait = discoverEvery {
		if err := all.discoverOnce(ctx); err != nil {
			return fmt.Errorf("look for the subscribers' overflows: %w", err)
		}
		if !broker.Sleep(ctx, wait) {
			return nil
		}
	}
}

func (all *subscribers) discoverOnce(ctx context.Context) error {
	table, err := all.current()
	if err != nil {
		return err
	}
	client, err := all.dispatcher.Dial(ctx, 1)
	if err != nil {
		return err
	}
	defer client.Close()
	for _, s := range table.subscribers {
		if err := s.overflow.Discover(client); err != nil {
			return err
		}
	}
	return nil
}
