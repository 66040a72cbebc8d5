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
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/centre/store"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

const (
	// A replay takes about a quarter of the messages that one broker can carry, in steps of replayStep.
	replayRate = 5000
	replayStep = 100
	// replayDepth is how many messages a replay lets wait in a queue that is being read, ahead of a live report.
	replayDepth = 100
	// Fewer wait where they are batches or large files.
	batchDepth  = 4
	replayBytes = 1 << 20
	// stuckAfter is how long a replay waits for a consumer that takes nothing.
	stuckAfter = time.Minute
)

// A target is where a replay's reports go.
type target struct {
	// It has a queue, or the exchange of a subscription.
	queue, exchange string
	filter          string
	names           topology.Names
	form            envelope.Form
	upstream        bool
	resend          string

	// takesLarge says that it gets large files, in pieces. Upstream, those go to parking by way of own.
	takesLarge bool
	parking    *overflow.Overflow
	own        store.Store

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
	case r.Upstream:
		o := &target{
			names: n, queue: n.Uplink, form: envelope.Raw, upstream: true,
			takesLarge: p.Parking != nil, parking: p.Parking, own: store.Store{Names: n, Alarms: p.Alarms, Log: p.Log},
		}
		if r.Resend { // Without it, the national centre drops as repeats those that it has.
			o.resend = envelope.FormatStamp(time.Now())
		}
		return o, nil
	case slices.Contains(n.Own(), r.Queue), n.IsOverflow(r.Queue):
		return nil, fmt.Errorf("%s is the server's own: name a consumer's queue, or replay upstream", r.Queue)
	case len(r.Queue) > envelope.MaxName:
		return nil, fmt.Errorf("a queue's name has at most %d bytes", envelope.MaxName)
	}
	form, err := envelope.ParseForm(cmp.Or(r.Form, string(envelope.Raw)))
	if err != nil {
		return nil, err
	}
	subscriptions, err := record.Decode[topology.Subscription](p.Records.Records(), topology.SubscriptionKind)
	o := &target{names: n, queue: r.Queue, form: form}
	for name, s := range subscriptions {
		if name != r.Queue && s.Queue != r.Queue {
			continue
		}
		o.subscription, o.onlyOverflow = name, s.Province
		if known, active := p.subscribers.Load(name); active && (r.Form == "" || string(form) == s.Form) {
			o.subscriber = known.(*dispatch.Subscriber)
		}
		if s.Province && o.subscriber == nil {
			return nil, fmt.Errorf("%s carries bundles to a province: ask the active server, and give no form", r.Queue)
		}
		o.queue, o.exchange, o.filter = s.Queue, s.Exchange, s.Filter
		if r.Form == "" {
			o.form = envelope.Form(s.Form)
		}
		o.takesLarge = s.Province || s.Large && o.form == envelope.Batch
	}
	if o.exchange != "" && o.form == envelope.Batch {
		return nil, errors.New("an exchange routes by each report's own key, so it cannot take batches")
	}
	return o, err
}

func (o *target) open(ctx context.Context, endpoint broker.Endpoint) (err error) {
	o.pace = rate.NewLimiter(replayRate, replayStep)
	o.client, err = endpoint.Connect(ctx, replayStep)
	o.own.Client = o.client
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
	if o.upstream {
		for _, r := range reports {
			r.Lane, r.Resend = envelope.LaneBacklog, cmp.Or(o.resend, r.Resend)
		}
	}
	if o.upstream && reports[0].IsPiece() {
		return o.park(ctx, reports)
	}
	perStep, depth := replayStep, replayDepth
	if o.form == envelope.Batch {
		perStep, depth = 10*replayStep, batchDepth
	}
	for step := range slices.Chunk(reports, perStep) {
		if err := o.awaitRoom(ctx, min(depth, replayBytes/len(step[0].Body))); err != nil {
			return err
		}
		refused, err := o.publish(ctx, step)
		switch {
		case err != nil || len(refused) == 0:
		case o.subscriber != nil:
			err = o.subscriber.Give(ctx, o.client, refused)
		default:
			err = fmt.Errorf("%s is full: start its consumer, and replay the rest", cmp.Or(o.queue, o.subscription))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *target) park(ctx context.Context, pieces []*envelope.Report) error {
	if !o.parking.AwaitPieceRoom(ctx) {
		return ctx.Err()
	}
	return o.parking.FillPieces(ctx, o.own, pieces...)
}

func (o *target) publish(ctx context.Context, reports []*envelope.Report) (refused []*envelope.Report, _ error) {
	var messages *routing.Messages
	if writer := routing.NewWriter(o.names); o.exchange == "" {
		messages = writer.ToQueue(o.queue, o.form, reports)
	} else {
		to := topology.Subscription{Name: o.subscription, Exchange: o.exchange, Form: string(o.form)}
		messages = writer.ToSubscriber(to, reports)
	}
	if err := o.pace.WaitN(ctx, min(messages.Len(), replayStep)); err != nil {
		return nil, err
	}
	messages.Publish(o.client)
	refused, refusal, err := messages.Await()
	if errors.Is(refusal, broker.ErrRefused) {
		return refused, nil
	}
	return nil, cmp.Or(err, refusal)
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
