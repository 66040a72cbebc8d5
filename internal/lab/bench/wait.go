package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// sendAndAwait sends loads side by side, and waits until all has arrived.
func (r *Rig) sendAndAwait(ctx context.Context, loads ...sim.Load) error {
	var sending errgroup.Group
	for _, load := range loads {
		sending.Go(func() error { return r.Send(ctx, load) })
	}
	if err := sending.Wait(); err != nil {
		return err
	}
	return r.Await(ctx)
}

// emptied waits until no message is ready in the queues, for as long as they keep shrinking.
func emptied(ctx context.Context, vhost lab.Access, queues ...string) error {
	for _, name := range queues {
		for last, moved := -1, time.Now(); last != 0; time.Sleep(100 * time.Millisecond) {
			q, err := vhost.Queue(name)
			if err = errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			if q.Messages != last {
				last, moved = q.Messages, time.Now()
			} else if time.Since(moved) > patience {
				return fmt.Errorf("%s stays at %d messages", name, last)
			}
		}
	}
	return nil
}

// awaitArrivals returns the moment when so many of a group's reports have arrived. It gives up when none has for too
// long, and leaves the verdict to Await.
func (r *Rig) awaitArrivals(ctx context.Context, group string, count int) time.Time {
	for last, moved := 0, time.Now(); last < count && time.Since(moved) < patience && ctx.Err() == nil; {
		time.Sleep(time.Millisecond)
		if arrived := r.Checker.Arrived(group); arrived != last {
			last, moved = arrived, time.Now()
		}
	}
	return time.Now()
}
