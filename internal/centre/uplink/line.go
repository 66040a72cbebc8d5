package uplink

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// loadSize is the most, by [bundle.Size], that is sent or parked at once. A
// larger bundle is hardly smaller per report, and holds up live ones in the ingest.
const loadSize = bundle.MaxSize / 4

// taken is a report that is still unacknowledged in the uplink's queue.
type taken struct {
	report   *envelope.Report
	delivery *amqp.Delivery
	at       time.Time
}

func split(all []taken) (reports []*envelope.Report, deliveries []*amqp.Delivery) {
	for _, t := range all {
		reports, deliveries = append(reports, t.report), append(deliveries, t.delivery)
	}
	return reports, deliveries
}

// A line is the reports that wait in memory for one lane.
type line struct {
	filled signal

	mu      sync.Mutex
	waiting []taken
}

func newLine() *line { return &line{filled: newSignal()} }

func (l *line) add(more []taken) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting = append(l.waiting, more...); len(more) > 0 {
		l.filled.raise()
	}
}

// putBack returns reports that the link failed to carry to their places in the line.
func (l *line) putBack(failed []taken) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.Concat(failed, l.waiting)
	slices.SortStableFunc(
		l.waiting,
		func(a, b taken) int { return cmp.Compare(a.delivery.DeliveryTag, b.delivery.DeliveryTag) },
	)
	l.filled.raise()
}

// next removes one load's worth from the front.
func (l *line) next() []taken {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := 0
	for size := 0; n < len(l.waiting); n++ {
		if size += bundle.Size(l.waiting[n].report); size > loadSize && n > 0 {
			break
		}
	}
	front := slices.Clone(l.waiting[:n])
	l.waiting = slices.Delete(l.waiting, 0, n)
	return front
}

// overflow empties the line if it is longer than most. If its oldest has waited longer than
// patience, it leaves only those that have just come, which can then go at once.
func (l *line) overflow(most int, patience time.Duration) (late []taken) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case len(l.waiting) > most:
		late, l.waiting = l.waiting, nil
	case len(l.waiting) > 0 && time.Since(l.waiting[0].at) > patience:
		n := sort.Search(len(l.waiting), func(i int) bool { return time.Since(l.waiting[i].at) < patience/2 })
		late, l.waiting = l.waiting[:n:n], slices.Clone(l.waiting[n:])
	}
	return late
}

// A signal wakes one goroutine, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
