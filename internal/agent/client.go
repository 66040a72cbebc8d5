package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/rpc"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	pollEvery = 10 * time.Millisecond
	// patience is how long an agent may hold the spool before it answers commands.
	patience = 30 * time.Second
)

// A Client is a command's way to the agent on a state folder. If none is running it starts one of its own, which
// sends but watches nothing; it does the same if the agent goes away meanwhile.
type Client struct {
	settings Settings
	log      zerolog.Logger
	desk     *rpc.Client
	stopOwn  func() error
}

// NewClient returns a client that connects on first use.
func NewClient(s Settings, log zerolog.Logger) *Client { return &Client{settings: s, log: log} }

// Close stops the client's own agent, if it has one.
func (c *Client) Close() (err error) {
	if c.desk != nil {
		_ = c.desk.Close()
	}
	if c.stopOwn != nil {
		err = c.stopOwn()
	}
	c.desk, c.stopOwn = nil, nil
	return err
}

// OwnsAgent reports whether reports stop leaving when the client is closed.
func (c *Client) OwnsAgent() bool { return c.stopOwn != nil }

func (c *Client) attach(ctx context.Context) (err error) {
	for range patience / pollEvery {
		if c.desk, err = dialDesk(c.settings.State); err == nil {
			return c.agree()
		}
		if c.stopOwn == nil {
			if err = c.startOwn(ctx); err != nil && !errors.Is(err, spool.ErrBusy) {
				return err
			}
		}
		if !broker.Sleep(ctx, pollEvery) {
			return ctx.Err()
		}
	}
	return fmt.Errorf("the agent on %s does not answer; restart it, or see that its disk is not full: %w",
		c.settings.State, err)
}

func (c *Client) startOwn(ctx context.Context) error {
	a, err := newAgent(c.settings, c.log)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan error, 1)
	go func() { ended <- a.run(ctx, a.expire) }()
	c.stopOwn = func() error {
		cancel()
		return <-ended
	}
	return nil
}

// agree keeps reports from going somewhere else than the command was told.
func (c *Client) agree() error {
	var status Status
	err := c.desk.Call("Desk.Status", 0, &status)
	if err != nil || len(c.settings.Broker) == 0 || status.Route == c.settings.route() {
		return nil //nolint:nilerr // the next call meets the same failure
	}
	return fmt.Errorf("the agent that is running on %s sends %s, not %s: give another --state",
		c.settings.State, status.Route, c.settings.route())
}

// call repeats a request that the agent may or may not have served, which can only give repeats.
func call[Reply, Request any](ctx context.Context, c *Client, method string, request Request) (Reply, error) {
	for {
		var reply Reply
		if c.desk == nil {
			if err := c.attach(ctx); err != nil {
				return reply, err
			}
		}
		var err error
		select {
		case done := <-c.desk.Go("Desk."+method, request, &reply, nil).Done:
			if err = done.Error; !isHangUp(err) {
				return reply, err
			}
		case <-ctx.Done():
			return *new(Reply), ctx.Err()
		}
		if err := c.Close(); err != nil && !spool.MustReopen(err) {
			return reply, err
		}
	}
}

// Submit spools files, and gives a receipt for each.
func (c *Client) Submit(ctx context.Context, files []Submission) ([]Receipt, error) {
	return call[[]Receipt](ctx, c, "Submit", files)
}

// MakeRoom readies the spool for [watch.ReadLarge].
func (c *Client) MakeRoom(ctx context.Context, size int64) error {
	_, err := call[int](ctx, c, "MakeRoom", size)
	return err
}

// Resend spools again the sent reports that match.
func (c *Client) Resend(ctx context.Context, q Query) (receipts []Receipt, _ error) {
	for {
		step, err := call[Resent](ctx, c, "Resend", q)
		if receipts = append(receipts, step.Receipts...); err != nil || step.Last == 0 {
			return receipts, err
		}
		q.After = step.Last
	}
}

// Await waits until the reports are confirmed and, with an agent of its own, all that were kept from before. Large
// files count among those only if ids names one, or none at all. It gives up once nothing could leave for the given
// time, and says why. It returns those of ids that are not confirmed.
func (c *Client) Await(
	ctx context.Context,
	ids []spool.ID,
	giveUp time.Duration,
	progress func(waiting int, status Status),
) (Unconfirmed, error) {
	left, withLarge := Unconfirmed{Waiting: ids, Lost: map[spool.ID]string{}}, len(ids) == 0
	for moved, before := time.Now(), -1; ; {
		now, err := call[Unconfirmed](ctx, c, "Unconfirmed", left.Waiting)
		if err != nil {
			return left, err
		}
		left.Waiting = now.Waiting
		maps.Copy(left.Lost, now.Lost)
		status, err := call[Status](ctx, c, "Status", 0)
		progress(len(left.Waiting), status)
		withLarge = withLarge || slices.ContainsFunc(status.LargeIDs, func(id spool.ID) bool {
			return slices.Contains(left.Waiting, id)
		})
		waiting, stuck := status.Waiting-len(status.Large), status.Stuck
		if withLarge {
			waiting, stuck = status.Waiting, cmp.Or(status.Stuck, status.LargeStuck)
		}
		if err != nil || (len(left.Waiting) == 0 && (waiting <= 0 || !c.OwnsAgent())) {
			return left, err
		}
		if status.Connected && stuck == "" || waiting < before {
			moved = time.Now()
		} else if time.Since(moved) > giveUp {
			return left, errors.New(cmp.Or(stuck, "the broker does not answer"))
		}
		before = waiting
		broker.Sleep(ctx, pollEvery+time.Duration(len(left.Waiting))*5*time.Microsecond)
	}
}
