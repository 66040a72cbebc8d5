package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// A batch holds what the link carries in a moment, so that little is ever queued ahead of a new report.
	smallestBatch = 2 << 10
	largestBatch  = 512 << 10
	window        = 2000
	// retryRefused is how long a report that the broker refused stands aside.
	retryRefused = 3 * time.Second
)

type batch struct {
	items    []spool.Item
	confirms []*broker.Confirm
	started  time.Time
	full     bool
}

// A takeFunc waits for reports, and returns about size bytes of them. It returns none to end the pump.
type takeFunc func(ctx context.Context, size int64) ([]spool.Item, error)

// pump publishes what take gives it until take has no more, and then awaits the confirms that are due.
func (a *agent) pump(s *broker.Session, conn *broker.Conn, take takeFunc) error {
	publisher, err := conn.Publisher(window)
	if err != nil {
		return err
	}
	defer publisher.Close()
	var size atomic.Int64
	size.Store(smallestBatch)
	var settling sync.WaitGroup
	defer settling.Wait()
	batches := make(chan batch, 1)
	defer close(batches)
	settling.Go(func() { a.settle(s, batches, &size) })
	for {
		room := size.Load()
		items, err := take(s.Taking, room)
		if err != nil || len(items) == 0 {
			return err
		}
		b := batch{items: items, started: time.Now()}
		messages := make([]broker.Message, len(items))
		for i, it := range items {
			messages[i], room = a.message(it.Report), room-it.Size
		}
		b.full, b.confirms = room <= 0, publisher.Publish(messages...)
		batches <- b
	}
}

func (a *agent) message(r *envelope.Report) broker.Message {
	a.rename(r)
	return broker.Message{Exchange: a.Exchange, Key: r.Key, Publishing: r.Publishing(a.Form)}
}

// rename gives a report the agent's present name and centre. The province would refuse one that was spooled
// under mistyped ones.
func (a *agent) rename(r *envelope.Report) {
	r.Centre = a.Centre
	if r.Sender != a.Sender {
		r.Key, r.Sender = strings.Replace(r.Key, "R."+r.Sender, "R."+a.Sender, 1), a.Sender
	}
}

// settle records each batch's confirms, and fits the size of batches to how long they take.
func (a *agent) settle(s *broker.Session, batches <-chan batch, size *atomic.Int64) {
	quickest := time.Hour
	for b := range batches {
		confirmed, dead := a.await(s.Taking, b)
		took := time.Since(b.started)
		switch quickest = min(quickest, took); {
		case took > quickest+time.Second:
			size.Store(max(size.Load()/2, smallestBatch))
		case b.full && took < quickest+300*time.Millisecond:
			size.Store(min(size.Load()*2, largestBatch))
		}
		if err := cmp.Or(a.confirm(s.Taking, confirmed), dead); err != nil {
			s.Fail(err)
		}
	}
}

// await returns a batch's confirmed reports. Those that the broker refuses stay in the spool and hold up no others.
func (a *agent) await(ctx context.Context, b batch) (confirmed []spool.Item, dead error) {
	var refused, cutOff []spool.Item
	for i, c := range b.confirms {
		switch err := c.Wait(); {
		case err == nil:
			confirmed = append(confirmed, b.items[i])
		case errors.Is(err, broker.ErrUnroutable), errors.Is(err, broker.ErrRefused):
			refused = append(refused, b.items[i])
			a.lastRefused.Store(uint64(b.items[i].ID))
			a.alarms.Raise(refusedAlarm, "", err.Error()+"; tell the provincial centre")
		default:
			cutOff, dead = append(cutOff, b.items[i]), err
		}
	}
	if dead != nil {
		a.spool.ReleaseAfter(cutOff, 0)
	}
	if len(refused) > 0 {
		a.spool.ReleaseAfter(refused, retryRefused)
	}
	if len(refused) > 100 && len(confirmed) == 0 { // no need to offer a long backlog at full speed
		broker.Sleep(ctx, time.Second)
	}
	return confirmed, dead
}

// confirm keeps trying on a full disk, where a new connection would only send repeats.
func (a *agent) confirm(ctx context.Context, items []spool.Item) error {
	if len(items) == 0 {
		return nil
	}
	a.alarms.Clear(linkAlarm, "")
	for {
		err := a.spool.Confirm(items, time.Now())
		if err == nil {
			break
		}
		a.alarms.Raise("disk", "", err.Error())
		if spool.MustReopen(err) || !broker.Sleep(ctx, time.Second) {
			a.spool.ReleaseAfter(items, 0)
			return err
		}
	}
	a.alarms.Clear("disk", "")
	last := spool.ID(a.lastRefused.Load())
	if slices.ContainsFunc(items, func(it spool.Item) bool { return it.ID == last }) {
		a.alarms.Clear(refusedAlarm, "")
	}
	return nil
}
