package subscribers

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestThreeProvinces(t *testing.T) {
	centre := national(t)
	centre.metctl("subscribe", "--province", "BEFZ")
	centre.metctl("subscribe", "--province", "--filter", `CCCC == "BEFZ"`, "BEHZ")
	links, sites := map[string]*lab.Link{}, map[string]site{}
	for _, name := range []string{"BEFZ", "BEHZ", "BENC"} {
		links[name] = labtest.Link(t, lab.Shape{})
		sites[name] = open(t, labtest.Vhost(t), "province", "--centre", name,
			"--uplink-broker", links[name].Via(centre.AMQP))
	}
	fujian, zhejiang := sites["BEFZ"], sites["BEHZ"]
	fujian.metctl("subscribe", "--remote", "--filter", `CCCC == "BEHZ" and IIIII == "58001"`, "ONE")
	fujian.metctl("subscribe", "--remote", "--filter", `CCCC == "BEHZ"`, "NEIGHBOUR")
	fujian.metctl("subscribe", "--remote", "--filter", `IIIII == "58002"`, "EVERYWHERE")
	fujian.metctl("subscribe", "LOCAL")
	if out := zhejiang.metctl("subscribe", "--remote", "ALL"); !strings.Contains(out, `allows only: CCCC == "BEFZ"`) {
		t.Errorf("the grant is not shown: %s", out)
	}
	if got := centre.status("BEFZ").Wishes; !slices.Equal(got, []string{`CCCC == "BEHZ"`, `IIIII == "58002"`}) {
		t.Errorf("these filters went up: %q", got)
	}

	var sent []*envelope.Report
	var senders errgroup.Group
	for name, s := range sites {
		own := reports(name, 0, 400)
		sent = append(sent, own...)
		senders.Go(func() error { return s.send(own, 200) })
	}
	for _, s := range []site{centre, fujian, zhejiang, sites["BENC"]} {
		centre.take("CIMISS", 100) // So that the restarts fall within the flow.
		s.restart()
	}
	labtest.Must(t, senders.Wait())
	centre.gets("MICAPS", sent, func(*envelope.Report) bool { return true })
	fujian.gets("NEIGHBOUR", sent, func(r *envelope.Report) bool { return r.Centre == "BEHZ" })
	fujian.gets("EVERYWHERE", sent, func(r *envelope.Report) bool { return r.Station == "58002" })
	fujian.gets("ONE", sent, func(r *envelope.Report) bool { return r.Centre == "BEHZ" && r.Station == "58001" })
	fujian.gets("LOCAL", sent, func(r *envelope.Report) bool { return r.Centre == "BEFZ" })
	zhejiang.gets("ALL", sent, func(r *envelope.Report) bool { return r.Centre != "BENC" })
	if q, err := fujian.Queue(lab.ProcessorQueue); err != nil || q.Messages != 400 {
		t.Errorf("X.OBS, from which reports go up, had %d and not only the province's 400: %v", q.Messages, err)
	}

	// What waited out an outage comes down once for its three subscribers, in less than a message each would take.
	labtest.Must(t, fujian.server.Stop())
	more := reports("BEHZ", 400, 1000)
	labtest.Must(t, zhejiang.send(more, 0))
	centre.take("MICAPS", len(more))
	before, bodies := links["BEFZ"].Received(), 0
	labtest.Must(t, fujian.server.Start())
	fujian.take("NEIGHBOUR", len(more))
	for _, r := range more {
		bodies += len(r.Body)
	}
	down := links["BEFZ"].Received() - before
	t.Logf("%d bytes came down for %d reports with %d bytes of bodies", down, len(more), bodies)
	if down > int64(bodies) {
		t.Error("that is more than the bodies alone")
	}

	for _, name := range []string{"ONE", "NEIGHBOUR", "EVERYWHERE"} {
		fujian.metctl("unsubscribe", "--yes", name)
	}
	labtest.Eventually(t, "the wishes to be withdrawn", func() bool { return len(centre.status("BEFZ").Wishes) == 0 })
}
