package dispatch

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/centre/store"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// liveWindow is the most copies that are published and not yet confirmed. On a slow broker more
	// would only wait there, ahead of newer ones, and be repeated after a failure.
	liveWindow    = 1000
	backlogWindow = 4000
	// workingSize bounds a pipeline's reports under way, and so what a crash can repeat.
	workingSize = 2 << 20
	// While the copies of a small batch are unconfirmed, the next gathers for up to gatherFor.
	smallSize = 64 << 10
	gatherFor = 10 * time.Millisecond
)

// A pipeline is three goroutines, which pass on batches in order. One admits deliveries and publishes their copies,
// one places the copies, and one settles the deliveries.
type pipeline struct {
	dispatcher *Dispatcher
	session    *broker.Session
	id         pipelineID
	queue      string
	source     intake.Source
	// mayWait says that the prefetch is large enough for acks to be held back a moment.
	mayWait bool
	// copies and own are connections of their own, so that the journal's confirms wait behind no window of copies.
	copies broker.Client
	own    store.Store

	published, placed chan *batch
	settled           chan int // the size of what was settled

	// Only the admitting goroutine uses these.
	working int
	waiting int // counts down the messages that the queue held when it was opened
	old     int // how many of their reports have come
}

// serve reads one queue. Large messages get a pipeline of their own, so that a warning passes a radar file.
func (d *Dispatcher) serve(session *broker.Session, from broker.Subscription) error {
	small := d.newPipeline(session, from.Queue)
	small.mayWait = from.Prefetch == prefetch
	err := session.Together(small.connect, func() (err error) {
		small.source, small.waiting, err = d.Queues.Open(session, from)
		return err
	})
	if err != nil {
		return err
	}
	if from.Queue == d.Names.Intake {
		d.Log.Info().Msgf("dispatching from %s", from.Queue)
	}
	if from.Queue == d.Names.Pieces {
		return small.run(func() ([]*amqp.Delivery, error) { return small.source.Next(session.Taking, piecePrefetch) })
	}
	large := make(chan *amqp.Delivery, from.Prefetch)
	defer close(large)
	session.Go(func() error { return d.serveLarge(session, small, large) })

	return small.run(func() ([]*amqp.Delivery, error) {
		deliveries, err := small.source.Next(session.Taking, prefetch)
		others := deliveries[:0]
		for _, delivery := range deliveries {
			if len(delivery.Body) > envelope.LargeBody && delivery.Headers["Lane"] != envelope.LaneUrgent {
				small.waiting--
				large <- delivery
			} else {
				others = append(others, delivery)
			}
		}
		return others, err
	})
}

// serveLarge connects only once a large message has come.
func (d *Dispatcher) serveLarge(session *broker.Session, small *pipeline, large <-chan *amqp.Delivery) error {
	first := <-large
	if first == nil {
		return nil
	}
	p := d.newPipeline(session, small.queue)
	p.source = small.source
	if err := p.connect(); err != nil {
		return err
	}
	return p.run(func() ([]*amqp.Delivery, error) {
		next := first
		if first = nil; next == nil {
			next = <-large
		}
		return []*amqp.Delivery{next}, nil
	})
}

func (d *Dispatcher) newPipeline(session *broker.Session, queue string) *pipeline {
	return &pipeline{
		dispatcher: d, session: session, id: d.repeats.newPipeline(), queue: queue,
		// Each batch holds a delivery, so no channel is ever full.
		published: make(chan *batch, prefetch), placed: make(chan *batch, prefetch),
		settled: make(chan int, prefetch+1),
	}
}

func (p *pipeline) connect() error {
	d, window := p.dispatcher, liveWindow
	if p.queue == d.Names.Backlog {
		window = backlogWindow
	}
	return p.session.Together(func() (err error) {
		p.copies, err = p.session.Connect(d.Dial, window)
		return err
	}, func() error {
		own, err := p.session.Connect(d.Dial, window)
		p.own = d.store(own)
		return err
	})
}

// run admits what next gives, until the session stops.
func (p *pipeline) run(next func() ([]*amqp.Delivery, error)) error {
	defer close(p.published)
	p.session.Go(p.placeAll)
	p.session.Go(p.settleAll)
	for p.awaitRoom() {
		deliveries, err := next()
		if p.session.Taking.Err() != nil {
			break
		}
		for err == nil && len(deliveries) > 0 && p.awaitRoom() && p.awaitParking() {
			deliveries, err = p.start(deliveries)
		}
		if err != nil {
			p.session.Stop(err) // What is under way can still be settled, and so is not repeated.
		}
	}
	return nil
}

// awaitRoom reports false once the session stops.
func (p *pipeline) awaitRoom() bool {
	for p.working >= workingSize || len(p.settled) > 0 {
		select {
		case size := <-p.settled:
			p.working -= size
		case <-p.session.Taking.Done():
			return false
		}
	}
	return p.session.Taking.Err() == nil
}

// start makes one batch of the first deliveries, publishes its copies, and returns the other deliveries.
func (p *pipeline) start(deliveries []*amqp.Delivery) ([]*amqp.Delivery, error) {
	accounts, err := p.dispatcher.Records.Accounts()
	if err != nil {
		return nil, err
	}
	b := &batch{placed: make(chan struct{})}
	if err := p.dispatcher.subscribers.begin(b); err != nil {
		return nil, err
	}
	rest := p.admit(b, accounts, deliveries)
	p.publish(b)
	p.working += b.size
	p.published <- b
	if b.size < smallSize && len(rest) == 0 {
		select {
		case <-b.placed:
		case <-time.After(gatherFor):
		}
	}
	return rest, nil
}
