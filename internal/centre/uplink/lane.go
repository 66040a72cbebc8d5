package uplink

import (
	"sync/atomic"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// A lane sends perTrip small loads in a round trip at most, evenly spaced, and reports gather meanwhile. So a lone
	// report does not wait, and a busy link carries larger bundles in fewer packets, of which fewer are lost.
	perTrip = 8
	fewSent = 100
	// A backlog that goes unparked gathers for longer, since small bundles cost a cluster much more.
	backlogGather = 50 * time.Millisecond
	// mostInFlight leaves room for large loads on a long link, and for confirms that are late.
	mostInFlight  = 32
	inFlightBytes = 8 << 20
	// A link that confirms the backlog within quickTrip takes it faster than it could be parked.
	quickTrip = 200 * time.Millisecond
	// After a note of few reports, the next waits a moment to gather more. That delays only their acks.
	fewNoted  = 100
	noteEvery = 50 * time.Millisecond
	// lookEvery finds bundles that came to a parking queue by another way, as from a server that died.
	lookEvery = 2 * time.Second
)

// A load is reports that travel together.
type load struct {
	reports []*envelope.Report
	bytes   int
	ack     func() error
	// fresh is set unless they were parked. If the link fails, those go back to the sorter.
	fresh []taken

	msgs     []broker.Message
	outcomes []broker.Outcome
	sent     time.Time
}

// A lane is one connection to the national centre. Its three goroutines send, await the confirms, and ack.
type lane struct {
	province  *province
	link      *broker.Session
	number    int
	near, far broker.Client
	connected atomic.Bool // far is set
	refusing  atomic.Bool
	// trip is the round trip of the empty link. The urgent lane does not measure it, and so never gathers.
	trip time.Duration
}

// run sends until the link stops, and then settles what is on the link.
func (l *lane) run() error {
	sent, confirmed, freed := make(chan *load, mostInFlight), make(chan *load, 32), make(chan int, mostInFlight)
	defer close(sent)
	l.link.Go(func() error { return l.awaitConfirms(sent, confirmed, freed) })
	l.link.Go(func() error { return l.release(confirmed) })
	if err := l.province.parked[l.number].Discover(l.near); err != nil {
		return err
	}
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	for loads, bytes := 0, 0; ; {
		for loads >= mostInFlight || bytes >= inFlightBytes || len(freed) > 0 {
			loads, bytes = loads-1, bytes-<-freed
		}
		next, err := l.next(look.C)
		if next == nil {
			return err
		}
		for _, r := range next.reports {
			next.bytes += len(r.Body)
		}
		loads, bytes = loads+1, bytes+next.bytes
		next.msgs = l.province.uplink.messages(next.reports)
		next.sent = time.Now()
		next.outcomes = l.far.Publish(next.msgs...)
		wait := l.gatherAfter(next)
		sent <- next
		broker.Sleep(l.link.Taking, wait)
	}
}

// gatherAfter is how long the next load gathers.
func (l *lane) gatherAfter(sent *load) time.Duration {
	size := 0
	for _, t := range sent.fresh {
		size += t.size
	}
	switch {
	case l.number == backlog && sent.fresh != nil && size < loadSize*3/4:
		return backlogGather
	case len(sent.reports) < fewSent && sent.bytes < envelope.LargeBody/8:
		return l.trip / perTrip
	}
	return 0
}

// ranks leaves the pieces parked while the national centre takes no bundles.
func (l *lane) ranks() int {
	ranks := l.province.parked[l.number].Ranks()
	if l.number == backlog && l.province.uplink.Settings.Mode == Plain {
		return ranks - 1
	}
	return ranks
}

// next waits for a load, and returns nil once the link stops. Parked reports come first, which keeps the lane's order.
func (l *lane) next(look <-chan time.Time) (*load, error) {
	p, parked := l.province, l.province.parked[l.number]
	for l.link.Taking.Err() == nil {
		for rank := range l.ranks() {
			found, err := parked.Take(l.link.Open, l.near, p.store, rank)
			if err != nil {
				return nil, err
			}
			if found != nil {
				return &load{reports: found.Reports, ack: found.Ack}, nil
			}
		}
		select {
		case fresh := <-p.offers[l.number]:
			reports, deliveries := split(fresh)
			return &load{reports: reports, fresh: fresh, ack: func() error { return p.source.Ack(deliveries...) }}, nil
		case <-parked.Filled():
		case <-look:
			parked.Recheck()
		case <-l.link.Taking.Done():
		}
	}
	return nil, nil
}

// awaitConfirms sees every load to its end, so that after a failure all that is unconfirmed is put back.
func (l *lane) awaitConfirms(sent <-chan *load, confirmed chan<- *load, freed chan<- int) error {
	defer close(confirmed)
	defer l.province.keepsUp.Store(false)
	for next := range sent {
		if err := l.await(next); err == nil {
			if l.number == backlog {
				l.province.keepsUp.Store(time.Since(next.sent) < quickTrip)
			}
			confirmed <- next
		} else {
			l.link.Fail(err)
			select {
			case l.province.returned <- next.fresh:
			case <-l.province.session.Taking.Done():
			}
		}
		freed <- next.bytes
	}
	return nil
}

// release notes confirmed loads in the journal, several at a time, and then acks them.
func (l *lane) release(confirmed <-chan *load) error {
	for first := range confirmed {
		loads, reports := []*load{first}, first.reports
		for len(confirmed) > 0 {
			next := <-confirmed
			loads, reports = append(loads, next), append(reports, next.reports...)
		}
		err := l.province.noteUplinked(reports)
		for i := 0; i < len(loads) && err == nil; i++ {
			err = loads[i].ack()
		}
		if err != nil {
			l.province.session.Fail(err) // Only a new session has the broker deliver them again.
		}
		if len(reports) < fewNoted && first.bytes < envelope.LargeBody {
			broker.Sleep(l.link.Taking, noteEvery)
		}
	}
	return nil
}
