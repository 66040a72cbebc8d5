package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// A queue is nearly empty while it holds fewer messages than a step, and less than stepBytes. A step grows while
	// the consumer empties the queue between two looks, so a new report waits behind about that long.
	smallestStep = 50
	largestStep  = 1000
	stepBytes    = 1 << 20
	lookEvery    = 20 * time.Millisecond
	// batchDepth is how many reports a waiting batch is taken to hold.
	batchDepth = largestStep / 4
	// directPerOld gives the overflow a tenth of the flow, however long the queue is.
	directPerOld = 9
)

// A pace keeps a drain from putting many old reports in front of new ones.
type pace struct {
	subscriber *Subscriber
	step       int
	// shared is how many of the reports that went direct have earned the overflow its share.
	shared int64
	// sharedBytes is likewise for pieces, whose share is of the bytes.
	sharedBytes int64
}

func newPace(s *Subscriber) pace {
	return pace{subscriber: s, step: 1, shared: s.sentDirect.Load(), sharedBytes: s.bytesDirect.Load()}
}

// restart follows a refusal.
func (p *pace) restart() { *p = newPace(p.subscriber) }

// allow says how many of some reports may be offered now. Before it says none, it waits a moment.
func (p *pace) allow(
	ctx context.Context, client broker.Client, to *routing.Route, reports []*envelope.Report,
) (int, error) {
	if p.subscriber.refusing.Load() {
		return 1, nil
	}
	if reports[0].IsPiece() {
		return p.allowPiece(ctx, client, to, reports[0]), nil
	}
	depth, err := p.depth(client, to, reports[0])
	if err != nil {
		return 0, err
	}
	if depth == 0 {
		p.step = min(2*p.step, largestStep)
	} else if depth >= p.step {
		p.step = max(p.step-p.step/8, smallestStep)
	}
	room := min(p.step, stepBytes/len(reports[0].Body)+1) - depth
	share := int(p.subscriber.sentDirect.Load()-p.shared) / directPerOld
	count := min(max(room, share), largestStep, len(reports))
	p.shared += int64(min(count, share)) * directPerOld
	switch {
	case count > 0:
	case depth > 4*largestStep:
		broker.Sleep(ctx, 10*lookEvery)
	default:
		broker.Sleep(ctx, lookEvery)
	}
	return count, nil
}

func (p *pace) allowPiece(ctx context.Context, client broker.Client, to *routing.Route, piece *envelope.Report) int {
	direct := p.subscriber.bytesDirect.Load()
	if direct-p.sharedBytes < directPerOld*int64(len(piece.Body)) && !takesPieceNow(client, to) {
		broker.Sleep(ctx, lookEvery)
		return 0
	}
	p.sharedBytes = direct
	return 1
}

// depth is how many reports a new report would wait behind. With no consumer, none waits for the old ones' sake.
func (p *pace) depth(client broker.Client, to *routing.Route, next *envelope.Report) (int, error) {
	if to.Queue == "" || next.IsUrgent() {
		return 0, nil
	}
	queue, err := client.Inspect(to.Queue)
	if errors.Is(err, broker.ErrNoQueue) || queue.Consumers == 0 && err == nil {
		return 0, nil
	}
	if to.Form == string(envelope.Batch) {
		return queue.Messages * batchDepth, err
	}
	return queue.Messages, err
}
