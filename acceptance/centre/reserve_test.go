package centre_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func TestADiskAlarmReachedWhileTheServerWasDownEndsByItself(t *testing.T) {
	t.Parallel()
	// The backlog will be larger than the reserve. Half of that holds the journal and what is on its way.
	const diskMiB, limitMiB, reserveMiB = 700, 100, 280
	const reportBytes, sentAfterAlarm = 100 << 10, 100
	disk := labtest.SmallDisk(t, diskMiB)
	// The log that all quorum queues share is cut down with the disk. By default it alone takes 512 MiB.
	cluster, err := lab.StartCluster(disk, lab.ClusterOptions{
		Config: fmt.Sprintf("disk_free_limit.absolute = %d\nraft.wal_max_size_bytes = %d", limitMiB<<20, 8<<20),
	})
	labtest.Must(t, err)
	t.Cleanup(cluster.Close)
	alarmed := func() bool {
		nodes, err := cluster.API().ListNodes()
		labtest.Must(t, err)
		return nodes[0].DiskFreeAlarm
	}

	config := initialise(t, ingest, "[[topic]]\nname = 'OBS'\njournal_size = '64MiB'", cluster.Flags()...)
	empty := labtest.FreeBytes(t, disk)
	server := serve(t, ingest, config, "--reserve-size", fmt.Sprint(reserveMiB, "MiB"))
	takenMiB := func() int64 { return (empty - labtest.FreeBytes(t, disk)) >> 20 }
	labtest.Eventually(t, "half of the reserve", func() bool { return takenMiB() >= reserveMiB/2 })
	labtest.Eventually(t, "all of the reserve", func() bool { return takenMiB() >= reserveMiB })
	labtest.Must(t, server.Stop())

	checker := sim.NewChecker(lab.MICAPSQueue, lab.CIMISSQueue)
	var last atomic.Int64
	load := sim.Load{
		Source:  network().Noise(reportBytes),
		Count:   1e6,
		Rate:    600,
		Checker: checker,
		Enough:  func(sent int) bool { return last.Load() > 0 && int64(sent) >= last.Load() },
	}
	confirmed := make(chan error, 1)
	go func() { confirmed <- load.Send(t.Context(), cluster.AMQP) }()
	labtest.Eventually(t, "the disk alarm", alarmed)
	last.Store(int64(checker.Tally().Sent + sentAfterAlarm))

	labtest.Must(t, server.Start())
	checker.Watch(t.Context(), cluster.AMQP)
	says(t, server, "S.OBS.RESERVE.1 was deleted")
	labtest.Must(t, labtest.Receive(t, "the last confirm", confirmed))
	labtest.Must(t, checker.Await(t.Context(), labtest.Patience))
	labtest.Eventually(t, "the disk alarm to end", func() bool { return !alarmed() })
	after := startFlow(t, cluster.AMQP, checker)
	after.goesOn("after the alarm")
	after.end()
}
