package station_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

var kills = flag.Int("kills", 15, "how often to kill the agent; the full run is 200")

// writeInTwo leaves the file half written for a moment.
func writeInTwo(path string, body []byte) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, first := f.Write(body[:len(body)/2])
	time.Sleep(2 * time.Millisecond)
	_, second := f.Write(body[len(body)/2:])
	return errors.Join(first, second, f.Close())
}

func TestKillsLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	tiers, dir := labtest.Lab(t, lab.Options{}), t.TempDir()
	checker := sim.NewChecker(lab.CIMISSQueue, lab.MICAPSQueue)
	checker.Watch(t.Context(), tiers.National.AMQP)
	process := labtest.Start(t, "station-client", "run", "--broker", tiers.Province.AMQP,
		"--sender", "GATEWAY", "--centre", lab.Centre, "--state", t.TempDir(), "--watch", dir)

	stations := sim.Network{Seed: 1, Stations: 100, Start: time.Now().Truncate(time.Hour), Step: time.Minute}
	write := func(i int) error {
		report := stations.Surface(i)
		checker.Expect(report.FileName, report.Body, "file", time.Now())
		return writeInTwo(filepath.Join(dir, report.FileName), report.Body)
	}
	killing, done := context.WithCancel(t.Context())
	defer done()
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for i := 0; killing.Err() == nil && err == nil; i++ {
			err = write(i)
		}
		return err
	})
	moments := rand.New(rand.NewPCG(1, 2))
	for range *kills {
		time.Sleep(time.Duration(moments.Int64N(int64(400 * time.Millisecond))))
		if !process.Running() {
			t.Fatal("the agent ended by itself")
		}
		process.Kill()
		labtest.Must(t, process.Start())
	}
	done()
	labtest.Must(t, writer.Wait())
	labtest.Must(t, checker.Await(t.Context(), labtest.Patience))
	labtest.Must(t, write(1_000_000)) // a repeat has until this one arrives to show
	labtest.Must(t, checker.Await(t.Context(), labtest.Patience))

	tally := checker.Tally()
	published, err := tiers.Province.Queue("Q.OBS.TO.Server")
	labtest.Must(t, err)
	t.Logf("%d kills, %d publishes: %+v", *kills, published.Messages, tally)
	if tally.Repeated > 0 || strings.Contains(process.Output(), "damaged") {
		t.Errorf("%d reports came twice, or the spool was damaged", tally.Repeated)
	}
}
