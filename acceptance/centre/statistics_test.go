package centre_test

import (
	"testing"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestAnotherReaderIsFoundWithoutStatistics(t *testing.T) {
	t.Parallel()
	broker := labtest.Cluster(t, lab.ClusterOptions{Config: "management_agent.disable_metrics_collector = true"})
	config := initialise(t, ingest, "", broker.Flags()...)
	running := serve(t, ingest, config)
	_, err := labtest.Channel(t, broker.AMQP).Consume("Q.OBS.INGEST", "", false, false, false, false, nil)
	labtest.Must(t, err)
	const refusal = "another program is reading the queue Q.OBS.INGEST"
	says(t, running, refusal)
	address := lab.Loopback(lab.FreePort())
	fails(t, refusal, ingest, "run", "--config", config, "--state", t.TempDir(), "--http-listen", address)
}
