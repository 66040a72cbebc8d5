package station_test

import (
	"crypto/rand"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func noise(name string, size int) file {
	f := file{name, make([]byte, size)}
	_, _ = rand.Read(f.body)
	return f
}

func TestAfterAnOutageTheNewestLeavesFirst(t *testing.T) {
	r := newRig(t)
	r.link.Cut()
	r.run()
	r.awaitProblem("cannot reach")
	files := series(0, 300)
	r.write(files...)
	r.awaitStatus("all to wait", func(s agent.Status) bool { return s.Waiting == len(files) && s.LastSent.IsZero() })
	r.expect(1, says("not connected", "Waiting:   300"), "status")

	r.link.Reshape(lab.Shape{Rate: 32_000, RTT: 40 * time.Millisecond})
	r.link.Restore()
	if first := r.next(); first.FileName != files[299].name || first.Lane != "live" {
		t.Fatalf("first came %s as %s", first.FileName, first.Lane)
	}
	if second := r.next(); second.FileName != files[0].name || second.Lane != "backlog" {
		t.Fatalf("second came %s as %s", second.FileName, second.Lane)
	}
	r.write(hourly(300))
	ahead := 0
	for r.next().FileName != hourly(300).name {
		ahead++
	}
	if ahead > 100 {
		t.Errorf("a new report waited behind %d old ones", ahead)
	}
	r.link.Reshape(lab.Shape{})
	r.arrive(files[1+ahead : 299]...)
	labtest.Eventually(t, "the second connection to close", func() bool {
		open, err := r.vhost.API().ListVhostConnections(r.vhost.Vhost())
		return err == nil && len(open) == 2 // the agent's and the rig's
	})
}

func TestTheBandwidthLimitHoldsAndALargeFileGivesWay(t *testing.T) {
	r := newRig(t)
	r.run("--bandwidth", "1Mbit", "--settle", "10ms")
	large := noise("Z_RADR_I_Z9591_20260301060000_O_DOR_SA_CAP.bin", 600_000)
	start := time.Now()
	labtest.Must(t, os.Rename(r.write(file{"large.tmp", large.body})[0], r.path(large)))
	labtest.Eventually(t, "the large file to be on its way", func() bool { return r.link.Sent() > 10_000 })
	r.write(hourly(0))
	r.arrive(hourly(0))
	r.arrive(large)
	if took := time.Since(start); took < 4500*time.Millisecond {
		t.Errorf("4.8 Mbit passed in %s", took)
	}
}

func TestAFullSpoolStopsTakingAndDropsNothing(t *testing.T) {
	r := newRig(t)
	r.link.Cut()
	r.run("--spool-limit", "4KiB")
	files := series(0, 30)
	r.write(files...)
	r.awaitProblem("the spool is full")
	if waiting := r.status().Waiting; waiting == 0 || waiting > 10 {
		t.Errorf("%d reports wait", waiting)
	}
	r.expect(1, says("the spool is full"), "send", r.path(files[0]))
	r.link.Restore()
	r.arrive(files...)
}

func TestADamagedSpoolIsRepaired(t *testing.T) {
	r := newRig(t)
	r.link.Cut()
	files := series(0, 20)
	r.expect(3, nil, "send", append(r.write(files...), "--wait", "0s")...)
	labtest.Must(t, os.RemoveAll(r.dir))
	path := filepath.Join(r.state, "spool.db")
	whole, err := os.ReadFile(path)
	labtest.Must(t, err)
	clear(whole[:2*os.Getpagesize()])
	labtest.Must(t, os.WriteFile(path, whole, 0o600))
	r.link.Restore()
	r.expect(0, says("the spool is damaged: 20 reports were saved"), "send")
	r.arrive(files...)
}

func TestHeartbeatsTellTwoMachinesApart(t *testing.T) {
	r := newRig(t)
	r.write(file{"empty", nil})
	r.run("--heartbeat", "50ms")
	r.state = t.TempDir()
	r.run("--heartbeat", "50ms")
	var installs []string
	for len(installs) < 2 {
		d := labtest.Receive(t, "a heartbeat", r.beats)
		h, err := envelope.HeartbeatFromDelivery(&d)
		labtest.Must(t, err)
		if h.Sender != "58847" || h.Version == "" || h.Catalog == "" || h.FreeBytes == 0 ||
			time.Since(h.Clock).Abs() > time.Hour {
			t.Fatalf("%+v", h)
		}
		if h.Held == 1 && !slices.Contains(installs, h.Install) {
			installs = append(installs, h.Install)
		}
	}
}

var slowBytes = flag.Int("slow-bytes", 8000,
	"the size of the file for the link of 32 kbit/s; 4,000 bytes take a second")

func TestASlowLinkCarriesAFileInOneGo(t *testing.T) {
	r := newRig(t)
	r.link.Reshape(lab.Shape{Rate: 32_000, RTT: 300 * time.Millisecond})
	backlog := series(0, 10)
	r.write(backlog...)
	for _, f := range backlog {
		r.date(f, time.Now().Add(-time.Hour))
	}
	process := r.run("--heartbeat", "2s")
	large := noise("large.bin", *slowBytes)
	start := time.Now()
	labtest.Must(t, os.Rename(r.write(file{"large.tmp", large.body})[0], r.path(large)))
	lab.Poll(labtest.Patience+time.Duration(*slowBytes/2000)*time.Second, func() bool {
		return r.link.Sent() >= int64(*slowBytes)
	})
	r.arrive(append(backlog, large)...)
	t.Logf("%d bytes in %s, with %d on the link\n%s", *slowBytes, time.Since(start), r.link.Sent(), process.Output())
	if r.link.Sent() > int64(*slowBytes)*13/10+30_000 {
		t.Error("the agent took the slow link for a broken one, and began again")
	}
}
