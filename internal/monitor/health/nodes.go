package health

import (
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
)

const (
	// diskMargin is how far above the broker's own limit free space counts as low.
	diskMargin = 2 << 30
	// diskNotice is how long before the limit, at the present rate, the alarm comes: more than a night shift.
	diskNotice = 12 * time.Hour
	// diskSpan is the least time over which that rate is taken, so that one large file is no trend.
	diskSpan = 30 * time.Minute
)

func nodeFindings(nodes []rabbithole.NodeInfo) []Finding {
	var found []Finding
	for _, n := range nodes {
		if !n.IsRunning {
			found = append(found, fault("broker", n.Name, "the node %s is down: start it before another fails", n.Name))
			continue
		}
		if len(n.Partitions) > 0 {
			found = append(found, fault("broker", n.Name, "the node %s is cut off from %s",
				n.Name, strings.Join(n.Partitions, ", ")))
		}
		if n.MemAlarm {
			found = append(found,
				fault("broker", n.Name+" memory",
					"the node %s has a memory alarm, so reports wait at their senders: "+
						"start the consumers of its long queues, or give it more memory", n.Name))
		}
		switch free := humanize.IBytes(uint64(max(n.DiskFree, 0))); {
		case n.DiskFreeAlarm:
			found = append(found,
				fault("broker", n.Name+" disk",
					"the node %s has a disk alarm with %s free, so reports wait at their senders: free some space",
					n.Name, free))
		case n.DiskFreeLimit > 0 && n.DiskFree < n.DiskFreeLimit+diskMargin:
			found = append(found,
				warning("disk", n.Name,
					"the node %s has only %s of disk left: free some space, look for a queue that nobody reads, "+
						"or lower journal_size", n.Name, free))
		}
	}
	return found
}

// hostFindings takes the part of a node's name after the @ as its host.
func hostFindings(nodes []rabbithole.NodeInfo) []Finding {
	perHost := map[string]int{}
	for _, n := range nodes {
		_, host, _ := strings.Cut(n.Name, "@")
		perHost[host]++
	}
	switch len(perHost) {
	case 1:
		return []Finding{
			warning("replication", "hosts",
				"the broker is on one host, so what waits in its queues is lost with that host's disk: use three"),
		}
	case 2:
		return []Finding{
			fault("replication", "hosts", "the cluster is on two hosts, which cannot keep a quorum when one is lost: "+
				"add a node on a third; see docs/deployment.md"),
		}
	}
	return nil
}

type diskSample struct {
	at   time.Time
	free int
}

// A diskTrend holds each node's free space over the last diskSpan.
type diskTrend map[string][]diskSample

func (d diskTrend) findings(nodes []rabbithole.NodeInfo, now time.Time) []Finding {
	var found []Finding
	for _, n := range nodes {
		if n.DiskFree == 0 { // A node that is down, or has just started, reports none.
			continue
		}
		samples := append(d[n.Name], diskSample{now, n.DiskFree})
		for len(samples) > 1 && now.Sub(samples[1].at) >= diskSpan {
			samples = samples[1:]
		}
		d[n.Name] = samples
		span, used := now.Sub(samples[0].at), samples[0].free-n.DiskFree
		if span < diskSpan || used <= 0 {
			continue
		}
		if hours := span.Hours() * float64(n.DiskFree-n.DiskFreeLimit) / float64(used); hours < diskNotice.Hours() {
			found = append(found,
				warning("disk", n.Name+" trend",
					"at the present rate the disk of the node %s is full in %.1f hours: look for a queue that nobody "+
						"reads, or lower journal_size", n.Name, max(hours, 0)))
		}
	}
	return found
}
