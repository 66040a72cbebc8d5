package centre_test

import (
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestHAProxyKeepsNodesThatHaveAnAlarmOrNoManagementAPI(t *testing.T) {
	t.Parallel()
	cluster := labtest.Cluster(t, lab.ClusterOptions{Nodes: 3, Splittable: true})
	pressed, cutOff := cluster.Nodes[0], cluster.Nodes[2]
	_, err := pressed.Ctl("set_vm_memory_high_watermark", "0")
	labtest.Must(t, err)
	_, err = pressed.Ctl("set_disk_free_limit", "100000GB")
	labtest.Must(t, err)

	// The third node shows when HAProxy has asked again: the API takes it out, and the lack of one puts it back.
	labtest.Must(t, cluster.Isolate(cutOff))
	says(t, cluster.HAProxy, `brokers/node3 is DOWN, reason: Layer7 wrong status, code: 0, info: "via agent`)
	labtest.Must(t, cluster.StopManagement())
	says(t, cluster.HAProxy, "brokers/node3 is UP")
	for _, node := range []string{"node1", "node2"} {
		if strings.Contains(cluster.HAProxy.Output(), "brokers/"+node+" is DOWN") {
			t.Errorf("HAProxy took %s out: %s", node, cluster.HAProxy.Tail())
		}
	}
}
