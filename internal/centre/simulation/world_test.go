package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/dispatch"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/centre/routing"
	"github.com/metrelay/metrelay/internal/centre/uplink"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/topology"
)

var (
	codes       = catalog.Builtin()
	subscribers = []string{"ALL", "HALF"}
	soundRoutes = routesWith(`IIIII == "58000"`)
	// brokenRoutes has a filter that reads a station list, and there is none.
	brokenRoutes = routesWith(`station.river == "x"`)
)

func routesWith(half string) *routing.Routes {
	return routing.NewRoutes(map[string]topology.Subscription{
		"ALL":  {Name: "ALL", Form: "raw", Queue: "Q.OBS.TO.ALL"},
		"HALF": {Name: "HALF", Form: "raw", Queue: "Q.OBS.TO.HALF", Filter: half},
	}, nil, nil, nil)
}

// A world is a province, the national centre, their servers, and what is owed to whom.
type world struct {
	mu                 sync.Mutex
	random             *rand.Rand
	province, national *model
	servers            []*server
	running            sync.WaitGroup
	clients            []*client
	linkDown           bool
	routes             *routing.Routes
	budget             int64

	sent       []sent
	inboxes    map[string]*queue // the subscribers' queues, which stay here while they are missing from the broker
	journalled map[string]bool
	skipped    map[string]int
	// failures counts the faults that may cause a repeat.
	failures int
	// seen counts what has happened, so that the test can tell that its schedules reach each case.
	seen map[string]int
}

type sent struct {
	name      string
	half      bool // the filter of HALF matches it
	malformed bool
}

type server struct {
	home    *model
	stop    context.CancelFunc
	crashed bool
}

func newWorld(seed uint64, seen map[string]int) *world {
	w := &world{
		random: rand.New(rand.NewPCG(seed, 0)), routes: soundRoutes, budget: 1 << 30, seen: seen,
		inboxes: map[string]*queue{}, journalled: map[string]bool{}, skipped: map[string]int{},
	}
	topic := topology.Topic{Name: "OBS"}
	w.province, w.national = newModel(w, topic.Names(topology.Province)), newModel(w, topic.Names(topology.National))
	for _, name := range subscribers {
		w.inboxes[name] = &queue{received: map[string]int{}}
		w.national.queues[w.national.names.Subscriber(name)] = w.inboxes[name]
	}
	return w
}

func (w *world) lock() (unlock func()) {
	w.mu.Lock()
	return w.mu.Unlock
}

// start starts one more server for a tier.
func (w *world) start(home *model) {
	ctx, stop := context.WithCancel(context.Background())
	s, log := &server{home: home, stop: stop}, zerolog.Nop()
	w.servers = append(w.servers, s)
	budget, alarms := overflow.NewBudget(w.budget), alarm.NewSet(log)
	run := (&uplink.Uplink{
		Settings: uplink.Defaults(), Centre: "BEFZ", Names: home.names, Queues: s, Accounts: w.Accounts,
		Local: home.dialer(s), National: w.national.dialer(s), Catalog: codes, Budget: budget, Alarms: alarms, Log: log,
		Parking: uplink.NewParking(budget, home.names),
		Paused:  func() (time.Time, <-chan struct{}) { return time.Time{}, nil },
	}).Run
	if home == w.national {
		run = (&dispatch.Dispatcher{
			Tier: topology.National, Names: home.names, Dial: home.dialer(s), Queues: s, Records: w,
			Seen: w.isJournalled, Catalog: codes, Budget: budget, Alarms: alarms, Log: log,
		}).Run
	}
	w.running.Go(func() {
		if err := run(ctx); err != nil {
			panic(err)
		}
	})
}

func (w *world) isJournalled(r *envelope.Report, _ [16]byte) bool {
	defer w.lock()()
	return w.journalled[r.FileName]
}

func (w *world) Accounts() (*topology.Accounts, error) { return nil, nil }
func (w *world) Changed() <-chan struct{}              { return nil }
func (w *world) NoteBehind(string, time.Time) error    { return nil }

func (w *world) Routes() (*routing.Routes, error) {
	defer w.lock()()
	return w.routes, nil
}

func (w *world) NoteSkipped(subscription string, more overflow.Skipped) error {
	defer w.lock()()
	w.skipped[subscription] += more.Count
	w.seen["a report is skipped"]++
	return nil
}

func (w *world) newReport(lane string, size int) *envelope.Report {
	s := sent{name: fmt.Sprint("report-", len(w.sent)), half: w.random.IntN(2) == 0}
	r := &envelope.Report{Key: "R.GATEWAY", Body: make([]byte, size)}
	r.Header = envelope.Header{Code: "Z.9999.9999.R001", Station: "58001", Centre: "BEFZ", FileName: s.name, Lane: lane}
	if s.half {
		r.Station = "58000"
	}
	if err := r.Seal(time.Now()); err != nil {
		panic(err)
	}
	w.sent = append(w.sent, s)
	return r
}

// send has a station's report confirmed by the province.
func (w *world) send() {
	lanes := []string{envelope.LaneLive, envelope.LaneLive, envelope.LaneUrgent, envelope.LaneBacklog}
	size := 20
	if w.random.IntN(300) == 0 {
		size = envelope.LargeBody + 1
	}
	r := w.newReport(lanes[w.random.IntN(len(lanes))], size)
	to := w.province.queues[w.province.names.Uplink]
	if w.random.IntN(4) == 0 { // by a Shovel
		to = w.national.queues[w.national.names.Intake]
	}
	if w.random.IntN(12) == 0 {
		r.SHA256, w.sent[len(w.sent)-1].malformed = "wrong", true
	}
	to.add(broker.Message{Exchange: "X.OBS", Key: r.Key, Publishing: r.Publishing(envelope.Raw)})
}

// sendOld leaves more in the national intake than the ingest serves in order.
func (w *world) sendOld() {
	reports := make([]*envelope.Report, 520)
	for i := range reports {
		reports[i] = w.newReport(envelope.LaneLive, 20)
	}
	p := bundle.Publishing(bundle.Pack("BEFZ", reports, bundle.ForLink))
	intake := w.national.queues[w.national.names.Intake]
	intake.add(broker.Message{Exchange: "X", Key: bundle.Key("BEFZ"), Publishing: p})
}

// holding returns the reports in some queues.
func (m *model) holding(into map[string]bool, queues ...string) map[string]bool {
	for _, name := range queues {
		if q := m.queues[name]; q != nil {
			for _, msg := range q.messages {
				for _, report := range msg.reports {
					into[report] = true
				}
			}
		}
	}
	return into
}

// checkCustody finds a report that nobody holds for a subscriber. With atRest, only quarantine counts as a holder.
func (w *world) checkCustody(atRest bool) error {
	p, n := w.province.names, w.national.names
	quarantined := w.national.holding(w.province.holding(map[string]bool{}, p.Quarantine), n.Quarantine)
	onTheWay := w.national.holding(w.province.holding(map[string]bool{}, p.Own()...), n.Own()...)
	for _, name := range subscribers {
		waiting := w.national.holding(map[string]bool{}, n.Overflow(name)...)
		var lacking []string
		for _, s := range w.sent {
			switch {
			case s.malformed && quarantined[s.name], !s.malformed && w.inboxes[name].received[s.name] > 0:
			case !s.malformed && name == "HALF" && !s.half:
			case atRest || !onTheWay[s.name] && !waiting[s.name]:
				lacking = append(lacking, s.name)
			}
		}
		if len(lacking) > w.skipped[name] {
			return fmt.Errorf("%s lacks %v, of which %d are noted as skipped", name, lacking, w.skipped[name])
		}
	}
	return nil
}

// checkRepeats allows each failure to repeat a report once, and a refusal not at all.
func (w *world) checkRepeats() error {
	for _, name := range subscribers {
		for report, count := range w.inboxes[name].received {
			wanted := func(s sent) bool { return s.name == report && !s.malformed && (s.half || name == "ALL") }
			if count > 1+w.failures || !slices.ContainsFunc(w.sent, wanted) {
				return fmt.Errorf("%s got %s %d times, after %d failures", name, report, count, w.failures)
			}
			if count > 1 {
				w.seen["a report is repeated"]++
			}
		}
	}
	return nil
}
