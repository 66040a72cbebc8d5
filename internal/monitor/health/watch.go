package health

import (
	"context"
	"fmt"
	"slices"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/topology"
)

const (
	// interval is how often a server looks at its broker.
	interval = 5 * time.Second
	// gapNotice is how long the alarm for a binding that was put back stands.
	gapNotice = 24 * time.Hour
)

// A watcher remembers, from one look to the next, what it needs to name a gap and to clear an alarm.
type watcher struct {
	Broker
	alarms alarm.Group
	disks  diskTrend
	seen   map[string]time.Time // when each binding was last in place
	gaps   map[Finding]time.Time
}

func newWatcher(b Broker, alarms *alarm.Set) *watcher {
	return &watcher{
		Broker: b,
		alarms: alarm.Group{Set: alarms},
		disks:  diskTrend{},
		seen:   map[string]time.Time{},
		gaps:   map[Finding]time.Time{},
	}
}

// Watch keeps the alarms true to the broker's state and puts back deleted bindings, until ctx ends.
// Only the active server runs it.
func (b Broker) Watch(ctx context.Context, alarms *alarm.Set) {
	w := newWatcher(b, alarms)
	defer w.show(nil)
	for {
		found := w.look(ctx)
		if ctx.Err() != nil {
			return
		}
		w.show(found)
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
	}
}

func (w *watcher) show(found []Finding) {
	texts := map[[2]string]string{}
	for _, f := range found {
		texts[[2]string{f.Kind, f.Subject}] = f.Text
	}
	w.alarms.Show(texts)
}

func (w *watcher) look(ctx context.Context) []Finding {
	now := time.Now()
	s, err := w.survey()
	if err == nil && len(s.unbound()) > 0 {
		s, err = w.repair(ctx, s.unbound())
	}
	var found []Finding
	for gap, at := range w.gaps {
		if found = append(found, gap); now.Sub(at) > gapNotice {
			delete(w.gaps, gap)
		}
	}
	if err != nil {
		return append(found, fault("broker", "management", "the broker cannot be watched: %v", err))
	}
	for _, b := range s.want.Bindings {
		if s.live.Bound(b) {
			w.seen[describe(b)] = now
		}
	}
	queues, err := s.listQueues()
	if err != nil {
		found = append(found, fault("broker", "management", "the queues' lengths are unknown: %v", err))
	}
	found = slices.Concat(found, s.statisticsFindings(), s.backlogFindings(queues))
	return slices.Concat(found, s.topologyFindings(), nodeFindings(s.nodes), w.disks.findings(s.nodes, now))
}

// unbound lists the missing bindings that have both their ends. Records are not the watcher's to write.
func (s survey) unbound() []rabbithole.BindingInfo {
	return slices.DeleteFunc(slices.Clone(s.want.Bindings), func(b rabbithole.BindingInfo) bool {
		_, source := s.live.Exchange(b.Source)
		_, destination := s.live.Queue(b.Destination)
		if b.DestinationType == "exchange" {
			_, destination = s.live.Exchange(b.Destination)
		}
		return !source || !destination || len(b.Arguments) > 0 || s.live.Bound(b)
	})
}

// repair looks again first, so as not to undo an unsubscribe that was half done. It returns the state after.
func (w *watcher) repair(ctx context.Context, missing []rabbithole.BindingInfo) (survey, error) {
	s, err := w.survey()
	if err != nil || ctx.Err() != nil {
		return s, err
	}
	before := topology.Topology{Bindings: missing}
	for _, b := range s.unbound() {
		if !before.Bound(b) {
			continue
		}
		if err := management.Done(w.API.DeclareBinding(w.Vhost, b)); err != nil {
			return s, fmt.Errorf("put back the binding %s: %w", describe(b), err)
		}
		s.live.Bindings = append(s.live.Bindings, b)
		w.gaps[w.gap(b)] = time.Now()
	}
	return s, nil
}

func describe(b rabbithole.BindingInfo) string {
	return fmt.Sprintf("%s -> %s (%s)", b.Source, b.Destination, b.RoutingKey)
}

func (w *watcher) gap(b rabbithole.BindingInfo) Finding {
	// Reports are journalled a little after they were routed.
	from, to := "START", time.Now().UTC().Add(interval).Format(time.RFC3339)
	since := "some START before this server became active"
	if seen, ok := w.seen[describe(b)]; ok {
		from = seen.UTC().Format(time.RFC3339)
		since = from
	}
	return fault("binding", describe(b)+" "+to,
		"the binding %s was deleted, and has been put back. It may have been missing from %s to %s. %s",
		describe(b), since, to, w.remedy(b, from, to))
}

func (w *watcher) remedy(b rabbithole.BindingInfo, from, to string) string {
	replay := "To fill the gap: metctl replay --by arrival --from " + from + " --to " + to
	for _, topic := range w.Topics {
		switch n := topic.Names(w.Tier); {
		case n.IsOut(b.Source):
			return "A reliable subscriber catches up from its overflow by itself."
		case b.Source == n.Bundles:
			return "The provinces kept what was not routed, and send it by themselves."
		case b.Source == n.Unrouted || b.RoutingKey == topology.HeartbeatKeys:
			return "No report was missed."
		case b.Destination == n.Uplink:
			return replay + " --upstream"
		case b.Destination == n.Intake:
			return "The journal lacks the reports of that time: look in metctl quarantine, " +
				"and have the senders of the rest resend them."
		}
	}
	return replay + " --queue " + b.Destination
}
