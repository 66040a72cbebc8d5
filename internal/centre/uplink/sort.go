package uplink

import (
	"cmp"
	"slices"
	"sort"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/intake"
	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

const (
	// loadSize is the most, by [bundle.Size], that is sent or parked at once. A larger
	// bundle is a little smaller per report, but holds up live ones at the national broker.
	loadSize = bundle.MaxSize / 2
	// A list that is longer or older than this is parked, so that the next report does not wait behind it.
	longestList = 3000
	patience    = 2 * time.Second
)

// taken is a report that is still unacknowledged in the uplink's queue.
type taken struct {
	report   *envelope.Report
	delivery *amqp.Delivery
	size     int
	at       time.Time
}

func split(all []taken) (reports []*envelope.Report, deliveries []*amqp.Delivery) {
	for _, t := range all {
		reports, deliveries = append(reports, t.report), append(deliveries, t.delivery)
	}
	return reports, deliveries
}

// take reads the uplink's queue until the session stops. waiting is how many messages it held at the start.
func (p *province) take(waiting int, arrivals chan<- []taken) error {
	u, ctx := p.uplink, p.session.Taking
	gate := intake.Gate{
		Catalog: u.Catalog, Quarantine: quarantine.Quarantine{Queue: u.Names.Quarantine, From: u.Names.Uplink},
	}
	if waiting <= longestList { // A restart leaves so few. More have waited out an outage, and go as backlog.
		waiting = 0
	}
	for {
		deliveries, err := p.source.Next(ctx, prefetch)
		if ctx.Err() != nil {
			return nil
		}
		if err == nil {
			gate.Accounts, err = u.Accounts()
		}
		if err != nil {
			return err
		}
		now := time.Now()
		stamp, more := envelope.FormatStamp(now), make([]taken, 0, len(deliveries))
		for _, d := range deliveries {
			waiting--
			quarantine.Restore(d)
			r, err := gate.Report(d)
			if err != nil {
				p.reject(gate.Quarantine, d, err)
				continue
			}
			r.RelayTime, r.Lane = stamp, p.laneName(r, waiting >= 0)
			d.Headers = nil // The delivery is kept only to be acked.
			more = append(more, taken{report: r, delivery: d, size: bundle.Size(r), at: now})
		}
		select {
		case arrivals <- more:
		case <-ctx.Done():
		}
	}
}

func (p *province) laneName(r *envelope.Report, waited bool) string {
	named := r.Lane
	if named == "" { // An older client names none.
		named = p.uplink.Catalog.Lookup(r.Code).Lane
	}
	switch {
	case named == envelope.LaneUrgent:
		return named
	case named == envelope.LaneBacklog || waited || len(r.Body) > envelope.LargeBody:
		return envelope.LaneBacklog
	}
	return envelope.LaneLive
}

// lists are the reports that wait in memory, by lane. Only sort uses them.
type lists [lanes][]taken

// sort offers each report to its lane, or to the parking queues, until the session stops.
func (p *province) sort(arrivals <-chan []taken, toPark chan<- []taken, parked <-chan struct{}) error {
	var waiting lists
	parking := false
	tick := time.NewTicker(patience / 4)
	defer tick.Stop()
	for {
		// While nothing can be parked, only the link can relieve the broker, and the backlog goes straight to it.
		canPark := !p.store.Client.Blocked() && p.uplink.Budget.HasRoom()
		if canPark {
			waiting.demoteLive()
		}
		var offers [lanes]chan<- []taken
		var loads lists
		for lane, list := range waiting {
			if loads[lane] = firstLoad(list); len(list) > 0 {
				offers[lane] = p.offers[lane]
			}
		}
		parkFrom, parkNow := backlog, len(loads[backlog]) > 0 && !p.goesDirect(loads[backlog])
		if canPark && (parkNow || parking) { // What follows a load that is being parked must not pass it.
			offers[backlog] = nil
		}
		if late(waiting[urgent]) > 0 {
			parkFrom, parkNow = urgent, true
		}
		var parker chan<- []taken
		if canPark && parkNow && !parking {
			parker = toPark
		}
		select {
		case more := <-arrivals:
			waiting.add(more)
		case failed := <-p.returned:
			waiting.putBack(failed)
		case offers[urgent] <- loads[urgent]:
			waiting.remove(urgent, len(loads[urgent]))
		case offers[live] <- loads[live]:
			waiting.remove(live, len(loads[live]))
		case offers[backlog] <- loads[backlog]:
			waiting.remove(backlog, len(loads[backlog]))
		case parker <- loads[parkFrom]:
			waiting.remove(parkFrom, len(loads[parkFrom]))
			parking = true
		case <-parked:
			parking = false
		case <-tick.C:
		case <-p.session.Taking.Done():
			return nil
		}
	}
}

// goesDirect reports whether a load of backlog may wait for the link, unparked. Until it is confirmed
// it uses up the prefetch, which live reports need, so the link must be quick and the bodies small.
func (p *province) goesDirect(load []taken) bool {
	return p.keepsUp.Load() && time.Since(load[0].at) < patience/2 &&
		!slices.ContainsFunc(load, func(t taken) bool { return t.size > envelope.LargeBody })
}

func firstLoad(list []taken) []taken {
	size := 0
	for n, t := range list {
		if size += t.size; size > loadSize && n > 0 {
			return list[:n:n]
		}
	}
	return slices.Clip(list)
}

// late counts the reports at the front of a list that have waited too long. Those that have just come can still go.
func late(list []taken) int {
	switch {
	case len(list) > longestList:
		return len(list)
	case len(list) == 0 || time.Since(list[0].at) <= patience:
		return 0
	}
	return sort.Search(len(list), func(i int) bool { return time.Since(list[i].at) < patience/2 })
}

func (l *lists) add(more []taken) {
	for _, t := range more {
		lane := slices.Index([]string{envelope.LaneUrgent, envelope.LaneLive, envelope.LaneBacklog}, t.report.Lane)
		l[lane] = append(l[lane], t)
	}
}

func (l *lists) putBack(failed []taken) {
	l.add(failed)
	for _, list := range l {
		slices.SortFunc(list, func(a, b taken) int {
			return cmp.Compare(a.delivery.DeliveryTag, b.delivery.DeliveryTag)
		})
	}
}

// remove copies the rest, since the front now belongs to whoever took it.
func (l *lists) remove(lane, count int) { l[lane] = slices.Clone(l[lane][count:]) }

// demoteLive turns into backlog what the link has not taken in time.
func (l *lists) demoteLive() {
	old := l[live][:late(l[live])]
	if len(old) == 0 {
		return
	}
	for _, t := range old {
		t.report.Lane = envelope.LaneBacklog
	}
	l.add(old)
	l.remove(live, len(old))
}

// park acks each load once the overflow holds it, and then says so.
func (p *province) park(loads <-chan []taken, parked chan<- struct{}) error {
	for {
		var load []taken
		select {
		case load = <-loads:
		case <-p.session.Taking.Done():
			return nil
		}
		reports, deliveries := split(load)
		to, byRank := p.parked[urgent], map[int][]*envelope.Report{0: reports}
		if !reports[0].IsUrgent() {
			to, byRank = p.parked[backlog], map[int][]*envelope.Report{}
			for _, r := range reports {
				rank := p.uplink.Catalog.Lookup(r.Code).Rank - 1
				byRank[rank] = append(byRank[rank], r)
			}
		}
		for rank, reports := range byRank {
			if err := to.Fill(p.session.Open, p.store, rank, reports); err != nil {
				return err
			}
		}
		if err := p.source.Ack(deliveries...); err != nil {
			return err
		}
		parked <- struct{}{}
	}
}
