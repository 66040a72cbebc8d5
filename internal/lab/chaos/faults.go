package chaos

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
)

// How soon reports should flow again.
const (
	afterKill   = 3 * time.Second
	afterFreeze = 15 * time.Second
)

// A fault breaks one thing, and says how to repair it.
type fault struct {
	name   string
	place  string // the two faults of a pair are in different places
	strike func(*run) (repair func() error, err error)
	hold   time.Duration // the least time until the repair
	// spare says that something else takes over. Flow must then resume before the repair, and is timed from the strike.
	spare  bool
	resume time.Duration // 0 promises no time
}

func faults() []fault {
	agent := func(r *run) (*lab.Process, error) { return r.agent, nil }
	return slices.Concat(
		tierFaults("provincial", "relay", lab.UplinkQueue, func(r *run) *lab.Tier { return r.Province }),
		tierFaults("national", "ingest", lab.IngestQueue, func(r *run) *lab.Tier { return r.National }),
		[]fault{
			{name: "kill the agent", place: "station", strike: kill(agent), hold: time.Second, resume: afterKill},
			{
				name:   "freeze the agent",
				place:  "station",
				strike: freeze(agent),
				hold:   5 * time.Second,
				resume: afterFreeze,
			},
			{name: "cut the link", place: "link", strike: breakLink((*lab.Link).Cut), hold: 5 * time.Second},
			{
				name:   "black-hole the link",
				place:  "link",
				strike: breakLink((*lab.Link).BlackHole),
				hold:   35 * time.Second,
			},
			{name: "slow the link", place: "link", strike: breakLink(slow), hold: 8 * time.Second},
			{name: "fill a subscriber's queue", place: "national", strike: fillSubscriber, hold: 5 * time.Second},
			{name: "unbind a subscriber's queue", place: "national", strike: unbindSubscriber, hold: 3 * time.Second},
			{name: "stop a consumer", place: "national", strike: stopConsumer, hold: 20 * time.Second},
			{
				name:   "send a radar backlog",
				place:  "radar",
				strike: radarBacklog,
				hold:   5 * time.Second,
				spare:  true,
				resume: afterKill,
			},
		})
}

func tierFaults(place, server, queue string, tier func(*run) *lab.Tier) []fault {
	anyNode := func(r *run) (*lab.Process, error) { return r.anyNode(tier(r)).Process, nil }
	leader := func(r *run) (*lab.Process, error) {
		node, err := leaderOf(tier(r), queue)
		if err != nil {
			return nil, err
		}
		return node.Process, nil
	}
	proxy := func(r *run) (*lab.Process, error) { return tier(r).Cluster.HAProxy, nil }
	active := func(r *run) (*lab.Process, error) {
		s, err := activeServer(tier(r))
		if err != nil {
			return nil, err
		}
		return s.Process, nil
	}
	const noticed = 12 * time.Second // by then a frozen node's peers have given it up
	all := []fault{
		{
			name:   "kill a " + place + " node",
			strike: kill(anyNode),
			hold:   2 * time.Second,
			spare:  true,
			resume: afterKill,
		},
		{
			name:   "kill the leader of " + queue,
			strike: kill(leader),
			hold:   2 * time.Second,
			spare:  true,
			resume: afterKill,
		},
		{name: "kill the active " + server, strike: kill(active), hold: time.Second, spare: true, resume: afterKill},
		{name: "kill the " + place + " HAProxy", strike: kill(proxy), hold: time.Second, resume: afterKill},
		{name: "freeze a " + place + " node", strike: freeze(anyNode), hold: noticed, spare: true, resume: afterFreeze},
		{
			name:   "freeze the leader of " + queue,
			strike: freeze(leader),
			hold:   noticed,
			spare:  true,
			resume: afterFreeze,
		},
		{
			name:   "freeze the active " + server,
			strike: freeze(active),
			hold:   time.Second,
			spare:  true,
			resume: afterFreeze,
		},
		{name: "freeze the " + place + " HAProxy", strike: freeze(proxy), hold: noticed, resume: afterFreeze},
		{
			name:   "split the " + place + " cluster",
			strike: splitCluster(tier, queue),
			hold:   15 * time.Second,
			spare:  true,
			resume: afterFreeze,
		},
		{
			name:   "lose the " + place + " management API",
			strike: loseManagement(tier),
			hold:   5 * time.Second,
			spare:  true,
			resume: afterKill,
		},
		{name: "restart the " + place + " cluster", strike: restartCluster(tier), hold: time.Second},
		{
			name:   "raise a " + place + " memory alarm",
			strike: alarm(tier, "set_vm_memory_high_watermark", "0", "0.6"),
			hold:   4 * time.Second,
		},
		{
			name:   "raise a " + place + " disk alarm",
			strike: alarm(tier, "set_disk_free_limit", "1000000GB", "1GB"),
			hold:   4 * time.Second,
		},
		{name: "delete the " + server + "'s ledgers", strike: deleteLedgers(tier), hold: time.Second},
	}
	for i := range all {
		all[i].place = place
	}
	return all
}

type (
	striker = func(*run) (repair func() error, err error)
	victim  = func(*run) (*lab.Process, error)
)

func kill(choose victim) striker {
	return func(r *run) (func() error, error) {
		p, err := choose(r)
		if err != nil {
			return nil, err
		}
		p.Kill()
		return p.Start, nil
	}
}

func freeze(choose victim) striker {
	return func(r *run) (func() error, error) {
		p, err := choose(r)
		if err != nil {
			return nil, err
		}
		p.Freeze()
		return func() error { p.Thaw(); return nil }, nil
	}
}

// Line is the link of a fault run, while it works.
func Line() lab.Shape { return lab.Shape{Rate: 10e6, RTT: 40 * time.Millisecond} }

func slow(l *lab.Link) { l.Reshape(lab.Shape{Rate: 64e3, RTT: 600 * time.Millisecond}) }

func breakLink(how func(*lab.Link)) striker {
	return func(r *run) (func() error, error) {
		how(r.Link)
		return func() error { r.Link.Reshape(Line()); r.Link.Restore(); return nil }, nil
	}
}

// deleteLedgers takes the standby's too, so that whichever server goes on must rebuild.
func deleteLedgers(tier func(*run) *lab.Tier) striker {
	return func(r *run) (repair func() error, err error) {
		for _, s := range tier(r).Servers {
			s.Kill()
			err = errors.Join(err, os.RemoveAll(s.State))
		}
		return func() (err error) {
			for _, s := range tier(r).Servers {
				err = errors.Join(err, s.Start())
			}
			return err
		}, err
	}
}

func activeServer(t *lab.Tier) (*lab.Server, error) {
	var active *lab.Server
	err := errors.New("no server is active")
	lab.Poll(time.Minute, func() bool {
		i := slices.IndexFunc(t.Servers, func(s *lab.Server) bool {
			value, _ := s.Metric("metrelay_active") // One that does not answer is not the active one.
			return value == 1
		})
		if i >= 0 {
			active, err = t.Servers[i], nil
		}
		return i >= 0
	})
	return active, err
}
