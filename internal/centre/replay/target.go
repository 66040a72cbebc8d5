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
	"github.com/metrelay/metrelay/internal/centre/dispatch"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

const (
	// A replay takes about a quarter of what one broker can carry, in steps of replayStep reports.
	replayRate = 5000
	replayStep = 100
	// replayDepth is how many messages a replay lets wait in a queue that is being read, ahead of a live report.
	replayDepth = 100
	// replayBytes bounds them too, for large files.
	replayBytes = 1 << 20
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

	subscription string
	// subscriber is set if its overflow can take what its queue refuses. With onlyOverflow it takes all.
	subscriber   *dispatch.Subscriber
	onlyOverflow bool

	client broker.Client
	pace   *rate.Limiter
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
	case slices.Contains(n.Own(), r.Queue), n.IsOverflow(r.Queue):
		return nil, fmt.Errorf("%s is the server's own: name a consumer's queue, or replay upstream", r.Queue)
	case len(r.Queue) > envelope.MaxName:
		return nil, fmt.Errorf("a queue's name has at most %d bytes", envelope.MaxName)
	}
	subscriptions, err := record.Decode[topology.Subscription](p.Records.Records(), topology.SubscriptionKind)
	o := &target{route: r.Queue, queue: r.Queue, form: cmp.Or(r.Form, envelope.Raw)}
	for name, s := range subscriptions {
		if name != r.Queue && s.Queue != r.Queue {
			continue
		}
		o.subscription, o.onlyOverflow = name, s.Province
		if known, active := p.subscribers.Load(name); active && (r.Form == "" || string(r.Form) == s.Form) {
			o.subscriber = known.(*dispatch.Subscriber)
		}
		if s.Province && o.subscriber == nil {
			return nil, fmt.Errorf("%s carries bundles to a province: ask the active server, and give no form", r.Queue)
		}
		o.route, o.queue, o.filter, o.form = s.Queue, s.Queue, s.Filter, cmp.Or(r.Form, envelope.Form(s.Form))
		if s.Exchange != "" {
			o.exchange, o.route = n.Out, name
		}
	}
	return o, err
}

func (o *target) open(ctx context.Context, endpoint broker.Endpoint) (err error) {
	o.pace = rate.NewLimiter(replayRate, replayStep)
	o.client, err = endpoint.Connect(ctx, replayStep)
	if err != nil || o.queue == "" {
		return err
	}
	_, err = o.client.Inspect(o.queue)
	if errors.Is(err, broker.ErrNoQueue) {
		return answer.NotFound(fmt.Errorf("there is no queue or subscription %q; metctl subscribe makes one", o.queue))
	}
	return err
}

// wished leaves out what a province has not asked for.
func (o *target) wished(reports []*envelope.Report) []*envelope.Report {
	if !o.onlyOverflow {
		return reports
	}
	return slices.DeleteFunc(reports, func(r *envelope.Report) bool { return !o.subscriber.Route().Wants(r) })
}

func (o *target) send(ctx context.Context, reports []*envelope.Report) error {
	if o.onlyOverflow {
		return o.subscriber.Give(ctx, o.client, reports)
	}
	for step := range slices.Chunk(reports, replayStep) {
		depth := min(replayDepth, replayBytes/len(step[0].Body))
		if err := cmp.Or(o.pace.WaitN(ctx, len(step)), o.awaitRoom(ctx, depth)); err != nil {
			return err
		}
		refused, err := o.publish(step)
		switch {
		case err != nil || len(refused) == 0:
		case o.subscriber != nil:
			err = o.subscriber.Give(ctx, o.client, refused)
		default:
			err = fmt.Errorf("%s is full: start its consumer, and replay the rest", cmp.Or(o.queue, o.route))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *target) publish(reports []*envelope.Report) (refused []*envelope.Report, _ error) {
	msgs := make([]broker.Message, len(reports))
	for i, r := range reports {
		if o.upstream {
			r.Lane, r.Resend = envelope.LaneBacklog, cmp.Or(o.resend, r.Resend)
		}
		msgs[i] = broker.Message{Exchange: o.exchange, Key: r.Key, Publishing: r.Publishing(o.form)}
		msgs[i].Headers["BCC"], msgs[i].Headers[broker.CopyHeader] = []any{o.route}, o.route
	}
	for i, outcome := range o.client.Publish(msgs...) {
		err := outcome.Wait()
		switch {
		case errors.Is(err, broker.ErrRefused):
			refused = append(refused, reports[i])
		case errors.Is(err, broker.ErrUnroutable) && o.exchange != "": // Nobody there has bound this key.
		case err != nil:
			return nil, err
		}
	}
	return refused, nil
}

// awaitRoom keeps a replay from building a backlog in front of live reports, unless the queue has no consumer.
func (o *target) awaitRoom(ctx context.Context, depth int) error {
	moved, least := time.Now(), 0
	for o.queue != "" {
		q, err := o.client.Inspect(o.queue)
		switch {
		case err != nil || q.Consumers == 0 || q.Messages <= depth:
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
