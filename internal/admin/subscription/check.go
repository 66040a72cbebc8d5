package subscription

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/match"
	"github.com/metrelay/metrelay/topology"
)

// The record by which a server tells metctl which attributes of stations a filter may read.
const columnsKind, columnsName = "stations", "columns"

// A check holds a subscription against the broker as it stands.
type check struct {
	Office
	outcome *Outcome
	live    *topology.Live
	stored  []topology.Subscription
}

// all takes the subscription as it was asked for; the outcome has its queue filled in.
func (c check) all(ctx context.Context, asked topology.Subscription, columns []string) error {
	s := c.outcome.Subscription
	if err := cmp.Or(c.options(asked), c.large(s), c.filter(s, columns), c.target(s), c.others(s)); err != nil {
		return err
	}
	if s.From.IsZero() ||
		slices.ContainsFunc(c.stored, func(o topology.Subscription) bool { return o.Name == s.Name }) {
		return nil
	}
	if _, err := c.Journal().Mark(ctx); err != nil { // An empty journal has no first entry.
		return err
	}
	oldest, err := c.Journal().First(ctx, journal.Oldest())
	if err == nil && oldest.Time.After(s.From) {
		c.outcome.note("the journal reaches back to %s only", oldest.Time.Format(time.RFC3339))
	}
	return err
}

func (c check) options(s topology.Subscription) error {
	switch {
	case !regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9_.-]{0,99}$`).MatchString(s.Name):
		return fmt.Errorf("the name %.100q: use 1 to 100 letters, digits, _, - or dots", s.Name)
	case s.Queue != "" && s.Exchange != "":
		return errors.New("a subscription feeds a queue or an exchange, not both; to change its target, " +
			"unsubscribe first")
	case s.Exchange != "" && (s.BestEffort() || s.UrgentFirst):
		return errors.New("--max-age, --max-length and --urgent-first are settings of a queue, " +
			"and cannot go with --exchange")
	case s.Exchange != "" && s.Form == string(envelope.Batch):
		return errors.New("an exchange routes by each report's own key, so --form batch cannot go with --exchange")
	case s.MaxLength < 0 || s.MaxAge > 0 && time.Duration(s.MaxAge) < time.Millisecond:
		return errors.New("--max-length and --max-age must be above 0, or 0 for no limit")
	case s.From.After(time.Now()):
		return fmt.Errorf("--from %s is in the future; times are UTC unless they end in BJT or an offset",
			s.From.Format(time.RFC3339))
	case s.Remote && c.Names.Uplink == "":
		return errors.New("--remote needs a province's broker and a topic with an uplink; " +
			"the national centre has every province's reports")
	case !s.Province:
		return nil
	case c.Tier != topology.National:
		return errors.New("--province is for the national centre's broker; in a province, subscribe with --remote")
	case !envelope.IsCentre(s.Name):
		return fmt.Errorf("a province is named by its centre, four capital letters such as BEHZ, not %q", s.Name)
	case s.Exchange != "" || s.Queue != "" && s.Queue != c.Names.Down(s.Name) || s.BestEffort() || s.UrgentFirst ||
		!s.From.IsZero():
		return errors.New("--province takes only --filter and --deadline")
	}
	return nil
}

func (c check) large(s topology.Subscription) error {
	q, exists := c.live.Queue(s.Queue)
	switch {
	case !s.Large:
	case s.Province:
		return errors.New("--large is not for --province: the province asks for large files with --remote --large")
	case s.Form != string(envelope.Batch) || s.BestEffort():
		return errors.New("--large needs --form batch, and cannot go with --max-age or --max-length")
	case exists && q.Arguments[topology.SingleConsumer] != true:
		return fmt.Errorf("--large needs a queue that serves one consumer at a time, and %s was not made so: "+
			"make a new subscription for it, with --from so that it misses nothing", s.Queue)
	}
	return nil
}

func (c check) filter(s topology.Subscription, columns []string) error {
	f, err := match.Parse(s.Filter)
	if err != nil {
		return err
	}
	if f.OnStations() {
		c.outcome.note("a file that covers many stations carries no station, so a test of IIIII or station does not " +
			"find the stations in it")
	}
	if !f.NeedsStationList() {
		return nil
	}
	if s.Remote {
		c.outcome.note("another province's station is matched only if both the national and this province's station " +
			"list have it")
	}
	if columns == nil {
		published, err := record.Load[[]string](c.Store, columnsKind)
		if err != nil {
			return err
		}
		columns = published[columnsName]
	}
	return f.CheckColumns(columns)
}

func (c check) target(s topology.Subscription) error {
	n := c.Names
	q, exists := c.live.Queue(s.Queue)
	switch {
	case s.Exchange != "":
		return c.exchange(s)
	case slices.Contains(n.Own(), s.Queue), n.IsOverflow(s.Queue):
		return fmt.Errorf("the queue %s is the servers' own: choose another name", s.Queue)
	case !exists && !n.Owns(s):
		return fmt.Errorf("the queue %s does not exist: declare it as durable, or leave out --queue to have %s made",
			s.Queue, n.Subscriber(s.Name))
	case slices.ContainsFunc(c.live.Bindings, func(b rabbithole.BindingInfo) bool {
		return b.Source == n.Exchange && b.Destination == s.Queue
	}):
		c.outcome.note("%s is also bound to %s, and gets reports that way too until that binding is removed",
			s.Queue, n.Exchange)
	case s.Queue == n.Processor:
		return fmt.Errorf("%s would be bound to %s again: set processor = false for the topic first",
			s.Queue, n.Exchange)
	}
	var want topology.Topology
	want.AddSubscription(n, s, c.live)
	if s.UrgentFirst && (!c.live.Version.AtLeast(4, 0) || cmp.Or(q.Type, want.Queues[0].Type) != topology.Quorum) {
		return errors.New(`--urgent-first needs a quorum queue on RabbitMQ 4; here, make a second subscription with ` +
			`the filter Lane == "urgent"`)
	}
	return nil
}

func (c check) exchange(s topology.Subscription) error {
	if _, exists := c.live.Exchange(s.Exchange); !exists {
		return fmt.Errorf("the exchange %s does not exist: declare it first", s.Exchange)
	}
	n := c.Names
	feedsServer := slices.ContainsFunc(c.live.Bindings, func(b rabbithole.BindingInfo) bool {
		return b.Source == s.Exchange && b.RoutingKey == topology.HeartbeatKeys
	})
	switch {
	case n.IsOut(s.Exchange), slices.Contains([]string{n.State, n.Control, n.Bundles, n.Unrouted}, s.Exchange):
		return fmt.Errorf("the exchange %s is the servers' own", s.Exchange)
	case feedsServer && s.Remote:
		return fmt.Errorf("through %s, other provinces' reports would be sent back up: "+
			"feed a queue or another exchange", s.Exchange)
	case s.Exchange == n.Exchange && !s.From.IsZero():
		return fmt.Errorf("the consumers of %s have had part of the past already: use metctl replay for each queue",
			s.Exchange)
	}
	return nil
}

func (c check) others(s topology.Subscription) error {
	for _, o := range c.stored {
		switch {
		case o.Name != s.Name && o.Queue != "" && o.Queue == s.Queue:
			return fmt.Errorf("the subscription %s feeds %s already: widen its filter with \"or\", "+
				"so that no report comes twice", o.Name, s.Queue)
		case o.Name != s.Name:
		case o.Queue != s.Queue || o.Exchange != s.Exchange:
			return fmt.Errorf("%s feeds %s; to change its target, unsubscribe first",
				s.Name, cmp.Or(o.Queue, o.Exchange))
		case o.Large && !s.Large:
			return fmt.Errorf("%s may still have pieces of large files waiting; to do without them, "+
				"unsubscribe first", s.Name)
		case !o.From.Equal(s.From):
			return fmt.Errorf("%s exists, and --from is for a new subscription: use metctl replay to get past "+
				"reports again", s.Name)
		}
	}
	return nil
}
