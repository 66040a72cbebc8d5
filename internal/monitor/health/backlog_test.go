package health

import (
	"fmt"
	"strings"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/topology"
)

func TestWithoutStatisticsALongQueueAndAMemoryAlarmAreFound(t *testing.T) {
	t.Parallel()
	cluster := labtest.Cluster(t, lab.ClusterOptions{Config: "management_agent.disable_metrics_collector = true"})
	labtest.Eventually(t, "the virtual host to start", func() bool {
		_, err := cluster.API().GetVhost(cluster.Vhost())
		return err == nil
	})
	w := newWatcher(applied(t, cluster.Access, topology.Province), alarm.NewSet(zerolog.Nop()))
	finds := func(text string) {
		labtest.Eventually(t, text, func() bool { return strings.Contains(fmt.Sprint(w.look(t.Context())), text) })
	}
	finds("statistics are off")

	ch := labtest.Channel(t, cluster.AMQP)
	for range longQueueMessages + 1 {
		labtest.Must(t, ch.Publish("", lab.ProcessorQueue, false, false, amqp.Publishing{}))
	}
	finds("Q.OBS.TO.Server holds 100001 messages (unknown size)")

	_, err := cluster.Nodes[0].Ctl("set_vm_memory_high_watermark", "0.0000001")
	labtest.Must(t, err)
	finds("has a memory alarm")
}

func TestOnlyAQueueWithNoLimitIsFoundTooLarge(t *testing.T) {
	t.Parallel()
	s, err := applied(t, labtest.Vhost(t), topology.Province).survey()
	labtest.Must(t, err)
	large := func(name string) []rabbithole.QueueInfo {
		return []rabbithole.QueueInfo{{Name: name, Messages: 200, MessagesBytes: 2 << 30}}
	}
	expect(t, s.backlogFindings(large(lab.ProcessorQueue)), "holds 200 messages (2.0 GiB)")
	expect(t, s.backlogFindings(large(lab.UplinkQueue)))
	expect(t, s.statisticsFindings())
}
