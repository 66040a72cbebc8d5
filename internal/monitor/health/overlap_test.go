package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/topology"
)

func TestCheckFindsTwoActiveServers(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		b := applied(t, v, topology.National)
		endpoint, err := sim.Endpoint(v.AMQP)
		labtest.Must(t, err)
		conn, err := endpoint.Dial(t.Context())
		labtest.Must(t, err)
		overlap := func() bool { return strings.Contains(fmt.Sprint(b.Overlap(conn)), "two servers are active") }
		first, second := labtest.Channel(t, v.AMQP), labtest.Channel(t, v.AMQP)
		_, err = first.Consume(lab.IngestQueue, "metrelay-1", false, false, false, false, nil)
		labtest.Must(t, err)
		_, err = second.Consume(lab.IngestQueue, "metrelay-2", false, false, false, false, nil)
		labtest.Must(t, err)
		labtest.Eventually(t, "the finding", overlap)
		time.AfterFunc(2*readerLookEvery, func() { _ = second.Close() })
		if overlap() {
			t.Error("a second reader that was there for a moment is a fault")
		}
	})
}
