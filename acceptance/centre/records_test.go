package centre_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// A remoteAPI is a national centre whose servers reach the management API over a link. metctl reaches it directly.
type remoteAPI struct {
	t      *testing.T
	vhost  lab.Access
	config string
	link   *lab.Link
}

func newRemoteAPI(t *testing.T, v lab.Access) remoteAPI {
	return remoteAPI{
		t:      t,
		vhost:  v,
		config: initialise(t, ingest, "", v.Flags()...),
		link:   labtest.Link(t, lab.Shape{}),
	}
}

func (c remoteAPI) start(state string) *lab.Process {
	return labtest.Start(c.t, ingest, "run", "--config", c.config, "--state", state,
		"--management", c.link.Via(c.vhost.Management), "--http-listen", lab.Loopback(lab.FreePort()))
}

// send publishes ten reports, starting with the given one.
func (c remoteAPI) send(first int, checker *sim.Checker) {
	source := func(i int) *envelope.Report { return network().Surface(first + i) }
	labtest.Must(c.t, sim.Load{Source: source, Count: 10, Checker: checker}.Send(c.t.Context(), c.vhost.AMQP))
}

func TestServersStartAndTakeOverWhileTheAPIHangs(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		c := newRemoteAPI(t, v)
		states := []string{t.TempDir(), t.TempDir()}
		for _, state := range states {
			p := c.start(state)
			says(t, p, "dispatching from")
			p.Kill()
		}
		c.link.BlackHole()
		checker := sim.NewChecker(lab.MICAPSQueue)
		checker.Watch(t.Context(), v.AMQP)

		began := time.Now()
		active := c.start(states[0])
		says(t, active, "standing by")
		c.send(0, checker)
		labtest.Must(t, checker.Await(t.Context(), labtest.Patience))
		standby := c.start(states[1])
		says(t, standby, "standing by")
		active.Kill()
		c.send(10, checker)
		labtest.Must(t, checker.Await(t.Context(), labtest.Patience))
		if took := time.Since(began); took > 25*time.Second { // One call to the API would take 30 s.
			t.Errorf("two starts and a takeover took %s", took)
		}
	})
}

func TestReportsWaitWhileAServersCopyIsStale(t *testing.T) {
	t.Parallel()
	c, state := newRemoteAPI(t, labtest.Vhost(t)), t.TempDir()
	p := c.start(state)
	says(t, p, "dispatching from")
	p.Kill()
	c.link.Cut()
	labtest.Run(t, "metctl", "subscribe", "LATE", "--config", c.config)
	checker := sim.NewChecker("Q.OBS.TO.LATE")
	checker.Watch(t.Context(), c.vhost.AMQP)
	c.send(0, checker)

	p = c.start(state)
	says(t, p, "no current copy of the records")
	q, err := c.vhost.Queue("Q.OBS.INGEST")
	if err != nil || q.Messages != 10 {
		t.Errorf("%d reports wait, %v", q.Messages, err)
	}
	c.link.Restore()
	labtest.Must(t, checker.Await(t.Context(), labtest.Patience))
}

func TestAServerStartsWhenItsFirstHostIsDead(t *testing.T) {
	t.Parallel()
	v, dead := labtest.Vhost(t), labtest.Link(t, lab.Shape{})
	flags := []string{
		"--broker",
		dead.Via(v.AMQP) + "," + v.AMQP,
		"--management",
		dead.Via(v.Management) + "," + v.Management,
	}
	dead.Cut()
	serve(t, ingest, initialise(t, ingest, "", flags...))
}

func stationIDs(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = fmt.Sprintf("A%05d", i)
	}
	return ids
}

func TestLongListsOfStationsFit(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		config := initialise(t, ingest, "", v.Flags()...)
		serve(t, ingest, config)
		filter := `IIIII in ["` + strings.Join(stationIDs(6000), `", "`) + `"]`
		labtest.Run(t, "metctl", "subscribe", "MANY", "--config", config, "--filter", filter)
		list, gateway := filepath.Join(t.TempDir(), "stations.csv"), labtest.Unique("gateway")
		labtest.Must(t, os.WriteFile(list, []byte("id\n"+strings.Join(stationIDs(70_000), "\n")), 0o644))
		enrol(t, config, "gateway", gateway, "--list", list, "--centre", "BEFZ")

		store := record.Store{API: &management.Client{Client: v.API(), VHost: v.Vhost()}, Exchange: "X.OBS.STATE"}
		accounts, err := record.Load[topology.Account](store, topology.AccountKind)
		if err != nil || !slices.Equal(accounts[gateway].Stations, stationIDs(70_000)) {
			t.Errorf("the gateway has %d stations, %v", len(accounts[gateway].Stations), err)
		}
		subscriptions, err := record.Load[topology.Subscription](store, topology.SubscriptionKind)
		if err != nil || subscriptions["MANY"].Filter != filter {
			t.Errorf("the filter has %d bytes of %d, %v", len(subscriptions["MANY"].Filter), len(filter), err)
		}
	})
}

func TestAFailedSubscribeLeavesNothing(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		config := initialise(t, ingest, "", v.Flags()...)
		before, err := topology.Read(v.API(), v.Vhost())
		labtest.Must(t, err)
		link := labtest.Link(t, lab.Shape{})
		address := link.Via(v.AMQP)
		link.Cut()
		fails(t, "the records on X.OBS.STATE", "metctl", "subscribe", "FAILED", "--config", config, "--broker", address)

		after, err := topology.Read(v.API(), v.Vhost())
		labtest.Must(t, err)
		count := func(l *topology.Live) [3]int { return [3]int{len(l.Queues), len(l.Policies), len(l.Bindings)} }
		if count(after) != count(before) {
			t.Errorf("queues, policies and bindings were %v, and are %v", count(before), count(after))
		}
	})
}
