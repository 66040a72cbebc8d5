package uplink

import (
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/semaphore"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// inFlight is how many loads a lane leaves unconfirmed. An idle link takes each report
	// at once; on a busy one reports gather meanwhile, which makes the bundles larger.
	inFlight      = 8
	inFlightBytes = 8 << 20
	plainWindow   = 2000
	// After a note of few reports, the next waits a moment to gather more. That delays only their acks.
	fewNoted  = 100
	noteEvery = 50 * time.Millisecond
	// lookEvery finds bundles that came to a parking queue by another way, as from a server that died.
	lookEvery = 2 * time.Second
)

// A load is reports that travel together.
type load struct {
	reports []*envelope.Report
	// release lets go of them once they are confirmed, and putBack keeps them for the next link.
	release func() error
	putBack func()

	weight   int64
	msgs     []broker.Message
	confirms []*broker.Confirm
}

// A lane is one connection to the national centre, and where its reports come from.
type lane struct {
	*session
	link   *broker.Session
	parked []*parking
	fresh  func() *line
	wake   signal
	// queueing is 0 for the urgent lane, which yields to none.
	queueing time.Duration

	far      atomic.Pointer[broker.Conn]
	refusing atomic.Bool
	room     *semaphore.Weighted
}

func (s *session) lanes(link *broker.Session) []*lane {
	return []*lane{
		{session: s, link: link, parked: s.parked[:1], fresh: func() *line { return s.urgent }, wake: s.urgent.filled},
		{session: s, link: link, fresh: func() *line { return s.live }, wake: s.live.filled, queueing: liveQueueing},
		{
			session:  s,
			link:     link,
			parked:   s.parked[1:],
			fresh:    s.unparked,
			wake:     s.unparkable,
			queueing: backlogQueueing,
		},
	}
}

// unparked is the backlog's line while the province's broker has an alarm and parks nothing.
func (s *session) unparked() *line {
	if s.conn.Blocked() {
		return s.backlog
	}
	return nil
}

func (l *lane) heldUp() bool {
	conn := l.far.Load()
	return l.refusing.Load() || conn != nil && conn.Blocked()
}

// start sends until the link stops, and then settles what is on the link.
func (l *lane) start(near *broker.Conn, far broker.Endpoint, urgent *broker.Conn) (err error) {
	conn := urgent
	if l.queueing > 0 {
		if conn, err = l.link.Dial(far); err != nil {
			return err
		}
		if err := conn.YieldTo(urgent, l.queueing); err != nil {
			return err
		}
	}
	l.far.Store(conn)
	publisher, err := conn.Publisher(plainWindow)
	if err != nil {
		return err
	}
	parking, err := near.Channel()
	if err != nil {
		return err
	}
	l.room = semaphore.NewWeighted(inFlightBytes)
	sent, confirmed := make(chan *load, inFlight-2), make(chan *load, 4*inFlight)
	l.link.Go(func() error { return l.awaitConfirms(publisher, sent, confirmed) })
	l.link.Go(func() error { return l.letGo(confirmed) })
	return l.send(parking, publisher, sent)
}

func (l *lane) send(parking *amqp.Channel, publisher *broker.Publisher, sent chan<- *load) error {
	taking := l.link.Taking
	defer close(sent)
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	l.lookAgain()
	for taking.Err() == nil {
		next, err := l.next(parking)
		if err != nil {
			return err
		}
		if len(next.reports) == 0 {
			select {
			case <-l.wake:
			case <-look.C:
				l.lookAgain()
			case <-taking.Done():
			}
			continue
		}
		for _, r := range next.reports {
			next.weight = min(next.weight+int64(len(r.Body)), inFlightBytes)
		}
		if l.room.Acquire(taking, next.weight) != nil {
			next.putBack()
			break
		}
		next.msgs = l.messages(next.reports)
		next.confirms = publisher.Publish(next.msgs...)
		sent <- &next
	}
	return nil
}

func (l *lane) lookAgain() {
	for _, p := range l.parked {
		p.mayHold.Store(true)
	}
}

// next takes parked reports first, which keeps the lane's order.
func (l *lane) next(parking *amqp.Channel) (load, error) {
	next, err := l.unpark(parking, l.parked...)
	from := l.fresh()
	if err != nil || len(next.reports) > 0 || from == nil {
		return next, err
	}
	fresh := from.next()
	reports, deliveries := split(fresh)
	return load{
		reports: reports,
		release: func() error { return l.consumer.Ack(deliveries...) },
		putBack: func() { from.putBack(fresh) },
	}, nil
}

// awaitConfirms sees every load to its end, so that after a failure all that is unconfirmed is put back.
func (l *lane) awaitConfirms(publisher *broker.Publisher, sent <-chan *load, confirmed chan<- *load) error {
	defer close(confirmed)
	for next := range sent {
		if err := l.await(publisher, next); err != nil {
			l.link.Fail(err)
			next.putBack()
			continue
		}
		confirmed <- next
	}
	return nil
}

// letGo notes confirmed loads in the journal, several at a time, and then releases them.
func (l *lane) letGo(confirmed <-chan *load) error {
	for first := range confirmed {
		loads, reports := []*load{first}, first.reports
		for len(confirmed) > 0 {
			next := <-confirmed
			loads, reports = append(loads, next), append(reports, next.reports...)
		}
		l.noteUplinked(reports)
		for _, done := range loads {
			if err := done.release(); err != nil {
				l.link.Fail(err)
			}
			l.room.Release(done.weight)
		}
		if len(reports) < fewNoted && first.weight < envelope.LargeBody {
			broker.Sleep(l.link.Taking, noteEvery)
		}
	}
	return nil
}
