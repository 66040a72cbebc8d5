package centre_test

import (
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func TestReportsPassWhileTheLedgersDiskIsFull(t *testing.T) {
	t.Parallel()
	national, disk, address := labtest.Vhost(t), labtest.SmallDisk(t, 16), lab.Loopback(lab.FreePort())
	free := labtest.FillDisk(t, disk)
	serve(t, ingest, initialise(t, ingest, "", national.Flags()...), "--state", disk, "--http-listen", address)
	checker := sim.NewChecker(lab.MICAPSQueue)
	checker.Watch(t.Context(), national.AMQP)
	f := startFlow(t, national.AMQP, checker)
	alarmed := func() bool {
		return strings.Contains(labtest.Try(t, "metctl", "status", "--server", "http://"+address).Stdout,
			"ALARM ledger")
	}
	labtest.Eventually(t, "the alarm", alarmed)
	f.goesOn("on a full disk")
	free()
	labtest.Eventually(t, "the alarm to end", func() bool { return !alarmed() })
	f.end()
}
