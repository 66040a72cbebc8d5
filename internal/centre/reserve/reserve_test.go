package reserve_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/centre/reserve"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

func newReserve(t *testing.T, access lab.Access, size int64) reserve.Reserve {
	t.Helper()
	r := reserve.Reserve{Nodes: access.API().ListNodes, Topic: "OBS", Size: size, Alarms: alarm.NewSet(zerolog.Nop())}
	labtest.Must(t, r.Endpoint.URLs.UnmarshalText([]byte(access.AMQP)))
	return r
}

func run(t *testing.T, r reserve.Reserve) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	return func() {
		cancel()
		labtest.Must(t, labtest.Receive(t, "the reserve to stop", done))
	}
}

// awaitFilled runs the reserve until it ends the alarm that it would have while spent.
func awaitFilled(t *testing.T, r reserve.Reserve) {
	t.Helper()
	r.Alarms.Raise("reserve", r.Topic, "it is spent")
	defer run(t, r)()
	labtest.Eventually(t, "the reserve to be filled", func() bool { return len(r.Alarms.List()) == 0 })
}

func awaitAlarm(t *testing.T, r reserve.Reserve, text string) {
	t.Helper()
	labtest.Eventually(t, text, func() bool { return strings.Contains(fmt.Sprint(r.Alarms.List()), text) })
}

func exists(t *testing.T, r reserve.Reserve, stream string) bool {
	t.Helper()
	conn, err := r.Endpoint.Dial(t.Context())
	labtest.Must(t, err)
	defer conn.Close()
	_, err = conn.Inspect(stream)
	return err == nil
}

func TestADiskAlarmEndsWithoutTheManagementAPI(t *testing.T) {
	t.Parallel()
	const diskMiB, limitMiB, reserveMiB = 300, 100, 40
	disk := labtest.SmallDisk(t, diskMiB)
	cluster, err := lab.StartCluster(disk, lab.ClusterOptions{
		Config: fmt.Sprint("disk_free_limit.absolute = ", limitMiB<<20),
	})
	labtest.Must(t, err)
	t.Cleanup(cluster.Close)
	r := newReserve(t, cluster.Access, reserveMiB<<20)
	awaitFilled(t, r)

	// While no server runs, the disk fills to 5 MiB past the limit.
	backlog := filepath.Join(disk, "backlog")
	labtest.Must(t, os.WriteFile(backlog, make([]byte, labtest.FreeBytes(t, disk)-(limitMiB-5)<<20), 0o600))
	labtest.Eventually(t, "the disk alarm", func() bool {
		nodes, _ := r.Nodes()
		return len(nodes) == 1 && nodes[0].DiskFreeAlarm
	})

	blind := r
	blind.Nodes = func() ([]rabbithole.NodeInfo, error) { return nil, errors.New("it is away") }
	stop := run(t, blind)
	awaitAlarm(t, r, "S.OBS.RESERVE.1 was deleted")
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	_, err = labtest.Channel(t, cluster.AMQP).QueueDeclare("q", true, false, false, false, nil)
	labtest.Must(t, err)
	labtest.Must(t, r.Endpoint.Send(ctx, broker.Message{Key: "q", Publishing: amqp.Publishing{Body: []byte("passes")}}))
	stop()
	if !exists(t, r, "S.OBS.RESERVE.2") {
		t.Error("both parts were spent on one alarm")
	}

	stop = run(t, r)
	awaitAlarm(t, r, "filling it needs")
	stop()
	if exists(t, r, "S.OBS.RESERVE.1") {
		t.Error("it was filled again near the limit")
	}
	labtest.Must(t, os.Remove(backlog))
	before := labtest.FreeBytes(t, disk)
	awaitFilled(t, r)
	if took := (before - labtest.FreeBytes(t, disk) + 1<<19) >> 20; took != reserveMiB/2 {
		t.Errorf("filling one part again took %d MiB", took)
	}
}

func TestASizeOfZeroRemovesTheReserve(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) {
		r := newReserve(t, vhost, 3<<20)
		awaitFilled(t, r)
		if !exists(t, r, "S.OBS.RESERVE.2") {
			t.Fatal("no reserve was made")
		}
		r.Size = 0
		labtest.Must(t, r.Run(t.Context()))
		if exists(t, r, "S.OBS.RESERVE.1") || exists(t, r, "S.OBS.RESERVE.2") {
			t.Error("the reserve is still there")
		}
	})
}
