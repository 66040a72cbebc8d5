package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

const (
	// A replay takes about a quarter of what one broker can carry, in steps of replayStep reports.
	replayRate = 5000
	replayStep = 100
	// replayDepth is how many messages a replay lets wait in a queue that is being read. A live report waits behind no more.
	replayDepth = 100
	// stuckAfter is how long a replay waits for a consumer that takes nothing.
	stuckAfter = time.Minute
)

// A target is where a replay's reports go.
type target struct {
	// They are published to exchange under their own key, and reach route by a BCC.
	exchange, route string
	queue, filter   string
	form            envelope.Form
	upstream        bool
	resend          string

	conn      *broker.Conn
	publisher *broker.Publisher
	pace      *rate.Limiter
}

func (p *Replayer) newTarget(r api.Replay) (*target, error) {
	n := p.Names
	switch {
	case r.Upstream == (r.Queue != ""):
		return nil, errors.New("say where the reports go: to a queue, or upstream")
	case r.Upstream && n.Uplink == "":
		return nil, fmt.Errorf("this server has no uplink for the topic %s: ask a province's relay", n.Topic)
	case r.Resend && !r.Upstream:
		return nil, errors.New("resend is for a replay upstream; a queue gets its reports again without it")
	case r.Upstream && !r.Resend: // The national centre drops as repeats those that it has.
		return &target{route: n.Uplink, queue: n.Uplink, form: envelope.Raw, upstream: true}, nil
	case r.Upstream:
		return &target{
			route:    n.Uplink,
			queue:    n.Uplink,
			form:     envelope.Raw,
			upstream: true,
			resend:   envelope.FormatStamp(time.Now()),
		}, nil
	case slices.Contains(n.Own(), r.Queue):
		return nil, fmt.Errorf("%s is the server's own: name a consumer's queue, or replay upstream", r.Queue)
	case len(r.Queue) > envelope.MaxName:
		return nil, fmt.Errorf("a queue's name has at most %d bytes", envelope.MaxName)
	}
	subscriptions, err := record.Load[topology.Subscription](p.Records.Store, topology.SubscriptionKind)
	o := &target{route: r.Queue, queue: r.Queue, form: cmp.Or(r.Form, envelope.Raw)}
	for name, s := range subscriptions {
		if name != r.Queue && s.Queue != r.Queue {
			continue
		}
		if s.Province {
			return nil, fmt.Errorf("%s carries bundles to a province, and takes no replay", r.Queue)
		}
		o.route, o.queue, o.filter, o.form = s.Queue, s.Queue, s.Filter, cmp.Or(r.Form, envelope.Form(s.Form))
		if s.Exchange != "" {
			o.exchange, o.route = n.Out, name
		}
	}
	return o, err
}

func (o *target) open(ctx context.Context, endpoint broker.Endpoint) (err error) {
	if o.conn, err = endpoint.Dial(ctx); err != nil {
		return err
	}
	if o.queue != "" {
		if _, err := o.conn.Inspect(o.queue); broker.IsNotFound(err) {
			return answer.NotFound(
				fmt.Errorf("there is no queue or subscription %q; metctl subscribe makes one", o.queue),
			)
		} else if err != nil {
			return err
		}
	}
	o.pace = rate.NewLimiter(replayRate, replayStep)
	o.publisher, err = o.conn.Publisher(replayStep)
	return err
}

func (o *target) send(ctx context.Context, reports []*envelope.Report) error {
	for step := range slices.Chunk(reports, replayStep) {
		if err := cmp.Or(o.pace.WaitN(ctx, len(step)), o.awaitRoom(ctx)); err != nil {
			return err
		}
		msgs := make([]broker.Message, len(step))
		for i, r := range step {
			if o.upstream {
				r.Lane, r.Resend = envelope.LaneBacklog, cmp.Or(o.resend, r.Resend)
			}
			msgs[i] = broker.Message{Exchange: o.exchange, Key: r.Key, Publishing: r.Publishing(o.form)}
			msgs[i].Headers["BCC"], msgs[i].Headers[broker.CopyHeader] = []any{o.route}, o.route
		}
		if err := broker.WaitAll(o.publisher.Publish(msgs...)); err != nil {
			return err
		}
	}
	return nil
}

// awaitRoom keeps a replay from building a backlog in front of live reports. A queue with no consumer has none to delay.
func (o *target) awaitRoom(ctx context.Context) error {
	moved, least := time.Now(), 0
	for o.queue != "" {
		q, err := o.conn.Inspect(o.queue)
		switch {
		case err != nil || q.Consumers == 0 || q.Messages <= replayDepth:
			return err
		case least == 0 || q.Messages < least:
			moved, least = time.Now(), q.Messages
		case time.Since(moved) > stuckAfter:
			return fmt.Errorf("%d messages wait in %s, and its consumer is not catching up", q.Messages, o.queue)
		}
		if !broker.Sleep(ctx, 20*time.Millisecond) {
			return ctx.Err()
		}
	}
	return nil
}
