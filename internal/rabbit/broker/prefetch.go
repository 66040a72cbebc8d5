package broker

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"
)

// StreamOffset is the argument that says where a stream's consumer starts, and the header with a delivery's offset.
const StreamOffset = "x-stream-offset"

const (
	// A prefetch is multiplied by at most this at once, since the next messages may be large.
	// A change costs a quorum queue two writes, so it takes longer steps than a stream.
	queueGrowth, streamGrowth = 8, 4
	// inspectEvery is the least time between two questions about a queue's length.
	inspectEvery = 250 * time.Millisecond
	// fillWait is the longest that acks wait for the broker to use up the prefetch.
	fillWait = time.Second
	// settleWait is the time that the broker gets to send what the last acks allowed.
	settleWait = 100 * time.Millisecond
)

// A prefetcher keeps a consumer subscribed, with a prefetch that suits the size of its messages: the broker
// loads into memory all that a prefetch allows. One goroutine owns it.
//
// A subscription's prefetch cannot be changed, so it is cancelled and another is made on the same channel.
// A quorum queue puts what it was sending at that moment behind its other messages. To keep the order,
// acks are held back until the broker has nothing more to send.
type prefetcher struct {
	consumer *Consumer
	options  Subscription
	closes   <-chan *amqp.Error
	stream   bool

	size      int
	tag       string
	inspected time.Time
	// ended gives a stream's next offset, once the subscription is over and all its deliveries are passed on.
	ended chan int64
}

func newPrefetcher(c *Consumer, s Subscription) *prefetcher {
	_, stream := s.Args[StreamOffset]
	s.Args = maps.Clone(s.Args)
	return &prefetcher{consumer: c, options: s, stream: stream, closes: c.ch.NotifyClose(make(chan *amqp.Error, 1))}
}

// start makes the first subscription.
func (p *prefetcher) start() error {
	if p.options.Fixed {
		return p.subscribe(p.options.Prefetch)
	}
	return p.subscribe(p.fitting(p.consumer.budget.limit))
}

func (p *prefetcher) subscribe(size int) error {
	c := p.consumer
	if err := c.ch.Qos(size, 0, false); err != nil {
		return err
	}
	p.size = size
	p.tag = cmp.Or(p.options.Tag, TagPrefix) + uuid.NewString()
	c.budget.startSubscription()
	deliveries, err := c.ch.Consume(p.options.Queue, p.tag, false, false, false, false, p.options.Args)
	if err != nil {
		return explainQueue(p.options.Queue, err)
	}
	ended := make(chan int64, 1)
	p.ended = ended
	go func() { ended <- c.receive(deliveries) }()
	return nil
}

// run resizes the prefetch for as long as the consumer lives, and returns why it ended.
func (p *prefetcher) run() error {
	for {
		select {
		case <-p.ended:
			return p.endReason()
		case <-p.consumer.budget.charged:
		}
		if p.options.Fixed {
			continue
		}
		if err := p.adjust(); err != nil {
			return fmt.Errorf("read the queue %s at %s: %w", p.options.Queue, p.consumer.Address, err)
		}
	}
}

func (p *prefetcher) endReason() error {
	queue := p.options.Queue
	select {
	case err := <-p.closes:
		return fmt.Errorf("read the queue %s at %s: %w", queue, p.consumer.Address, closeReason(err))
	default:
		return fmt.Errorf("the broker stopped delivering from the queue %s, as it does when a queue is deleted", queue)
	}
}

// fitting is the prefetch that suits messages of a size.
func (p *prefetcher) fitting(messageSize int) int {
	fit := p.consumer.budget.limit / max(messageSize, 1)
	return min(max(fit, fewestHeld), p.options.Prefetch)
}

// adjust changes the prefetch if it is out by half or more, or can reach its limit.
func (p *prefetcher) adjust() error {
	budget := p.consumer.budget
	if budget.spent() {
		size := p.fitting(budget.largest())
		if size > p.size/2 {
			return nil
		}
		return p.shrink(size)
	}
	mean, ok := budget.takeMean(p.size)
	if !ok {
		return nil
	}
	step := queueGrowth
	if p.stream {
		step = streamGrowth
	}
	size := min(p.fitting(mean), step*p.size)
	if size == p.size || size < min(2*p.size, p.options.Prefetch) {
		return nil
	}
	return p.grow(size)
}

// full reports whether the broker has sent all that the prefetch allows.
func (p *prefetcher) full() bool {
	return p.consumer.budget.heldOfSubscription() >= p.size
}

// grow raises the prefetch if it is what holds deliveries up. A stream keeps its order, so it need not wait.
func (p *prefetcher) grow(size int) error {
	if p.stream {
		return p.resubscribe(size, func() {})
	}
	resumeAcks := p.consumer.holdAcks()
	if p.full() {
		return p.resubscribe(size, resumeAcks)
	}
	resumeAcks()
	if !p.backlogWaits() {
		return nil
	}
	resumeAcks = p.consumer.holdAcks()
	if p.awaitFull(fillWait) {
		return p.resubscribe(size, resumeAcks)
	}
	resumeAcks()
	return nil
}

// shrink lowers the prefetch. It may never be used up, so this waits only for what the last acks allowed.
func (p *prefetcher) shrink(size int) error {
	if p.stream {
		return p.resubscribe(size, func() {})
	}
	resumeAcks := p.consumer.holdAcks()
	p.awaitFull(settleWait)
	return p.resubscribe(size, resumeAcks)
}

// backlogWaits reports whether the queue holds enough to use up the prefetch. A consumer that acks
// promptly over a long link never holds a whole prefetch, though that is what limits it.
func (p *prefetcher) backlogWaits() bool {
	if time.Since(p.inspected) < inspectEvery {
		return false
	}
	p.inspected = time.Now()
	queue, err := p.consumer.Inspect(p.options.Queue)
	return err == nil && queue.Messages >= p.size
}

func (p *prefetcher) awaitFull(limit time.Duration) bool {
	budget := p.consumer.budget
	defer wake(budget.charged) // The deliveries that came meanwhile have yet to be considered.
	timeout := time.After(limit)
	for !p.full() {
		select {
		case <-budget.charged:
		case <-timeout:
			return false
		}
	}
	return true
}

// resubscribe replaces the subscription, and calls resumeAcks once the old one can be sent no more.
func (p *prefetcher) resubscribe(size int, resumeAcks func()) error {
	// The broker's answer may stand behind deliveries for which only acks can make room.
	resumeAcks = sync.OnceFunc(resumeAcks)
	timer := time.AfterFunc(settleWait, resumeAcks)
	err := p.consumer.ch.Cancel(p.tag, false)
	timer.Stop()
	resumeAcks()
	if err != nil {
		return err
	}
	nextOffset := <-p.ended
	if p.stream && nextOffset > 0 {
		p.options.Args[StreamOffset] = nextOffset
	}
	return p.subscribe(size)
}
