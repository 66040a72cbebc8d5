package simulation

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule")
	schedules = flag.Uint64("schedules", 3000, "how many schedules to run")
)

// steps returns what the brokers could do next.
func (w *world) steps() (steps []func()) {
	w.dropClosed()
	for _, c := range w.clients {
		if len(c.publishes) > 0 {
			steps = append(steps, func() {
				for _, p := range takeSome(w, &c.publishes) {
					p.result, c.confirms = c.model.store(p.msg), append(c.confirms, p)
				}
			})
		}
		if len(c.confirms) > 0 {
			steps = append(steps, func() {
				for _, p := range takeSome(w, &c.confirms) {
					close(p.done)
				}
			})
		}
		if len(c.acks) > 0 {
			steps = append(steps, c.applyAck)
		}
		if c.consumes.Queue == "" || len(c.delivered) > 0 || len(c.held) >= c.consumes.Prefetch {
			continue
		}
		if ready := c.model.queues[c.consumes.Queue].ready(); len(ready) > 0 {
			steps = append(steps, func() {
				ready = ready[:min(len(ready), c.consumes.Prefetch-len(c.held))]
				var deliveries []*amqp.Delivery
				for _, msg := range takeSome(w, &ready) {
					deliveries = append(deliveries, c.take(msg))
				}
				c.delivered <- deliveries
			})
		}
	}
	return steps
}

func takeSome[T any](w *world, from *[]T) []T {
	n := 1 + w.random.IntN(len(*from))
	some := (*from)[:n]
	*from = (*from)[n:]
	return some
}

// dropClosed ends the connections that are closed. One that was lost may have got any of its last publishes through.
func (w *world) dropClosed() {
	w.clients = slices.DeleteFunc(w.clients, func(c *client) bool {
		if c.Err() == nil {
			return false
		}
		for _, p := range c.publishes[:w.random.IntN(len(c.publishes)+1)] {
			_ = c.model.store(p.msg)
		}
		for len(c.acks) > 0 && !errors.Is(c.Err(), errLost) {
			c.applyAck()
		}
		c.requeue()
		return true
	})
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

// refusal is a fault that must cause no repeat.
func (w *world) refusal() {
	name, tier := pick(w, subscribers), pick(w, []*model{w.province, w.national})
	subscribed := w.national.names.Subscriber(name)
	own := pick(w, []string{
		tier.names.Quarantine, tier.names.Journal, w.province.names.Parked[2], w.national.names.Backlog,
	})
	switch q := tier.queues[own]; w.random.IntN(6) {
	case 0, 1:
		w.inboxes[name].full = !w.inboxes[name].full
	case 2:
		if w.national.queues[subscribed] == nil {
			w.national.queues[subscribed] = w.inboxes[name]
		} else {
			delete(w.national.queues, subscribed)
		}
	case 3:
		w.routes = pick(w, []*routing.Routes{soundRoutes, brokenRoutes})
	case 4:
		if q != nil {
			q.full = !q.full
		}
	default:
		if q != nil && len(q.messages) == 0 && own != w.national.names.Backlog {
			delete(tier.queues, own)
		}
	}
}

// failure is a fault that may repeat what is under way.
func (w *world) failure() {
	w.failures++
	s := pick(w, w.servers)
	switch kind := w.random.IntN(6); {
	case kind == 0:
		w.crash(s)
		w.start(s.home)
	case kind == 1:
		w.stop(s)
		w.start(s.home)
	case kind == 2:
		w.seen["two servers run at once"]++
		w.start(s.home)
	case kind == 3:
		w.linkDown = !w.linkDown
		w.cut(func(c *client) bool { return c.model != c.server.home })
	case len(w.clients) == 0:
	case kind == 4:
		pick(w, w.clients).end(errLost)
	default: // The node is cut off, and its consumer is not told that the others have given it up.
		pick(w, w.clients).requeue()
	}
}

func (w *world) cut(which func(*client) bool) {
	for _, c := range w.clients {
		if which(c) {
			c.end(errLost)
		}
	}
}

func (w *world) stop(s *server) {
	s.stop()
	w.servers = slices.DeleteFunc(w.servers, func(other *server) bool { return other == s })
}

func (w *world) crash(s *server) {
	s.crashed = true
	w.cut(func(c *client) bool { return c.server == s })
	w.stop(s)
}

// mend ends every fault.
func (w *world) mend() {
	w.linkDown, w.routes = false, soundRoutes
	for _, name := range subscribers {
		w.national.queues[w.national.names.Subscriber(name)] = w.inboxes[name]
	}
	for _, tier := range []*model{w.province, w.national} {
		for _, q := range tier.queues {
			q.full = false
		}
	}
}

// step does one thing once the servers are at rest, and then lets some time pass if it returns any.
func (w *world) step(choose func(steps []func()) time.Duration) error {
	synctest.Wait()
	w.mu.Lock()
	pause := choose(w.steps())
	err := w.checkCustody(false)
	for _, tier := range []*model{w.province, w.national} {
		for name, q := range tier.queues {
			w.seen["a report waits in "+name] += min(len(q.messages), 1)
		}
	}
	w.mu.Unlock()
	time.Sleep(pause)
	return err
}

func (w *world) troubled(failing bool) func([]func()) time.Duration {
	return func(steps []func()) time.Duration {
		switch roll := w.random.IntN(100); {
		case roll < 10:
			w.send()
		case roll < 16:
			w.refusal()
		case roll < 20 && failing:
			w.failure()
		case roll < 22:
			return 1500 * time.Millisecond
		case roll < 26 || len(steps) == 0:
			return 60 * time.Millisecond
		default:
			pick(w, steps)()
		}
		return 0
	}
}

// settle runs with no fault until every report is at rest.
func (w *world) settle() (unsettled error) {
	for start := time.Now(); time.Since(start) < time.Minute; {
		err := w.step(func(steps []func()) time.Duration {
			if len(steps) > 0 {
				pick(w, steps)()
				unsettled = errors.New("the brokers never come to rest")
				return 0
			}
			unsettled = w.checkCustody(true)
			return 300 * time.Millisecond
		})
		if err != nil || unsettled == nil {
			return err
		}
	}
	return fmt.Errorf("after a minute with no fault: %w", unsettled)
}

func (w *world) end() {
	w.mu.Lock()
	for len(w.servers) > 0 {
		w.crash(w.servers[0])
	}
	w.mu.Unlock()
	w.running.Wait()
}

func runSchedule(seed uint64, seen map[string]int) error {
	w := newWorld(seed, seen)
	if seed%10 == 0 {
		w.budget = 1
	}
	if seed%150 == 1 {
		w.sendOld()
	}
	w.start(w.province)
	w.start(w.national)
	defer w.end()
	for range 100 {
		if err := w.step(w.troubled(seed%4 != 0)); err != nil {
			return err
		}
	}
	err := w.step(func([]func()) time.Duration { w.mend(); return 0 })
	if err == nil {
		err = w.settle()
	}
	if err == nil && seed%200 == 4 { // Long enough for the overflows to be deleted.
		err = errors.Join(w.step(func([]func()) time.Duration { return 11 * time.Minute }), w.settle())
	}
	defer w.lock()()
	return errors.Join(err, w.checkRepeats())
}

// warmUp makes the compressors, which belong to no simulation.
func warmUp() {
	for _, size := range []int{20, envelope.LargeBody + 1} {
		r := newWorld(0, nil).newReport(envelope.LaneLive, size)
		for _, packing := range []bundle.Packing{bundle.ForLink, bundle.ForStorage} {
			_, _ = bundle.Unpack(bundle.Pack("", []*envelope.Report{r}, packing))
		}
	}
}

func TestEveryScheduleKeepsCustody(t *testing.T) {
	warmUp()
	if testing.Short() {
		*schedules /= 10
	}
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*schedules && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			if err := runSchedule(seed, seen); err != nil {
				t.Errorf("schedule %d: %v", seed, err)
			}
		})
	}
	for _, event := range []string{
		"a report is repeated", "a report is skipped", "two servers run at once", "an overflow is deleted",
		"a report waits in Q.OBS.OVERFLOW.ALL", "a report waits in Q.OBS.OVERFLOW.ALL~urgent",
		"a report waits in Q.OBS.OVERFLOW.HALF~unfiltered", "a report waits in Q.OBS.PARKED.URGENT",
		"a report waits in Q.OBS.INGEST.BACKLOG", "a report waits in Q.OBS.QUARANTINE",
	} {
		if seen[event] == 0 && *schedules >= 1000 && !t.Failed() {
			t.Errorf("in no schedule %s", event)
		}
	}
}
