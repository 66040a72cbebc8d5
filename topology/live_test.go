package topology_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/topology"
)

func TestReadWaitsForANodeThatHasJustStarted(t *testing.T) {
	t.Parallel()
	var started atomic.Bool
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/api/overview":
			fmt.Fprint(w, `{"rabbitmq_version": "4.2.0"}`)
		case r.URL.Path != "/api/vhosts/obs":
			fmt.Fprint(w, `[]`)
		case started.Swap(true):
			fmt.Fprint(w, `{"default_queue_type": "quorum", "cluster_state": {"rabbit@a": "running"}}`)
		default:
			fmt.Fprint(w, `{"cluster_state": []}`)
		}
	}))
	defer node.Close()
	api, err := rabbithole.NewClient(node.URL, "user", "password")
	labtest.Must(t, err)
	live, err := topology.Read(api, "obs")
	labtest.Must(t, err)
	if !live.QuorumByDefault {
		t.Error("the virtual host was not read")
	}
}
