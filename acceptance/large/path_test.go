package large

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func TestAFileOutlivesAKillOfEachProgramAndACutLink(t *testing.T) {
	const size = 96 << 20
	line := lab.Shape{Rate: 100e6}
	r := newRig(t, lab.Options{Link: &line})
	own := labtest.Link(t, line)
	r.stationBroker = own.Via(r.Province.AMQP)
	r.subscribe(r.National, "RADAR")
	deliver, folder := r.deliver(r.National, "RADAR")
	agent := r.runAgent("--delete", "--settle", "200ms", "--scan", "200ms")
	f := r.write(radarName, sim.NoiseBytes(1), size)
	r.drop(f)
	for i, p := range []*lab.Process{agent, r.Province.Servers[0].Process, r.National.Servers[0].Process, deliver} {
		labtest.Eventually(t, "more of the file to pass", func() bool { return r.Link.Sent() > int64(i+1)*size/7 })
		p.Kill()
		labtest.Must(t, p.Start())
	}
	labtest.Eventually(t, "more of the file to pass", func() bool { return r.Link.Sent() > 5*size/7 })
	r.Link.Cut()
	r.Link.Restore()
	r.arrives(f, folder)
	if most := max(own.Sent(), r.Link.Sent()); most > size+20<<20 {
		t.Errorf("%d bytes crossed a link for a file of %d", most, size)
	}
	labtest.Eventually(t, "the watched file to be deleted", func() bool {
		left, err := os.ReadDir(r.watched)
		return err == nil && len(left) == 0
	})

	// It is one report in each tier, and no consumer of single reports sees a piece.
	for tier, want := range map[*lab.Tier][]string{r.National: {"delivered"}, r.Province: {"delivered", "uplinked"}} {
		trace := r.events(tier, radarName, want[len(want)-1])
		got := trace.Reports[0]
		if len(trace.Reports) != 1 || len(got.Events) != len(want) ||
			got.Size != size || got.Header.SHA256 != f.digest {
			t.Errorf("%d reports, the first %+v; want the events %v", len(trace.Reports), got, want)
		}
	}
	r.isEmpty(r.National, lab.CIMISSQueue, lab.MICAPSQueue, "Q.OBS.QUARANTINE")
	r.isEmpty(r.Province, lab.ProcessorQueue, "Q.OBS.QUARANTINE")
	labtest.Eventually(t, "the count of what CIMISS was not given", func() bool {
		return strings.Count(r.metctl(r.National, "subscriptions"), "NOT GIVEN 1 large files") == 2
	})
}

func TestAFileThatNobodyTakesRaisesAnAlarmAndCanBeHadLater(t *testing.T) {
	r := newRig(t, lab.Options{Link: &lab.Shape{}})
	f := r.write(radarName, sim.RadarBytes(2), leastSize)
	r.send(f)
	r.says(r.National.Servers[0].Process, "no subscriber took 1 large files")
	if strings.Contains(r.Province.Servers[0].Output(), "untaken") || r.Link.Sent() > leastSize/2 {
		t.Errorf("%d bytes went up; the province said:\n%s", r.Link.Sent(), r.Province.Servers[0].Tail())
	}
	traced := r.events(r.National, radarName, "delivered").Reports[0]
	saved := t.TempDir()
	r.ask(r.National, "trace", "--save", filepath.Join(saved, radarName), radarName)
	r.arrives(f, saved)

	whole, err := os.ReadFile(f.path)
	labtest.Must(t, err)
	link := fmt.Sprintf("/api/v1/report?entry=%d&uuid=%s", traced.Events[0].Offset, traced.Header.UUID)
	const from, to = 3<<20 - 5, 5<<20 + 7
	status, part := r.get(r.National.HTTP+link, "Range", fmt.Sprintf("bytes=%d-%d", from, to))
	if status != http.StatusPartialContent || !bytes.Equal(part, whole[from:to+1]) {
		t.Errorf("a range gave the status %d and %d other bytes", status, len(part))
	}
	_, page := r.get(r.National.HTTP + "/api/v1/pull?from=1h")
	if !strings.Contains(string(page), "too many for the feed") {
		t.Errorf("the feed says nothing of the file: %s", page)
	}

	filter := fmt.Sprintf(`SHA256 == %q and Key startsWith "R."`, f.digest)
	r.subscribe(r.National, "LATE", "--from", "1h", "--filter", filter)
	_, folder := r.deliver(r.National, "LATE")
	r.arrives(f, folder)
	if out := r.ask(r.National, "replay", "--from", "1h", "--queue", "LATE"); !strings.Contains(out, "Sent 1 reports") {
		t.Error(out)
	}
	r.arrives(f, folder)
	out := r.ask(r.National, "replay", "--from", "1h", "--queue", "MICAPS")
	if !strings.Contains(out, "Left out 1 files") {
		t.Error(out)
	}
	r.isEmpty(r.National, lab.MICAPSQueue)
}

func TestARepeatIsDroppedAndAResendArrives(t *testing.T) {
	r := newRig(t, lab.Options{})
	r.subscribe(r.National, "RADAR")
	_, folder := r.deliver(r.National, "RADAR")
	f := r.write(radarName, sim.RadarBytes(3), leastSize)
	r.send(f)
	r.arrives(f, folder)
	r.events(r.Province, radarName, "delivered")

	r.state = t.TempDir() // as on a PC that was installed anew
	r.send(f)
	r.events(r.Province, radarName, "repeated")
	if _, err := os.Stat(filepath.Join(folder, radarName)); err == nil {
		t.Error("the repeat was delivered")
	}
	labtest.Run(t, "station-client", r.station("resend", radarName)...)
	r.arrives(f, folder)
	r.ask(r.Province, "replay", "--from", "1h", "--upstream", "--resend")
	r.arrives(f, folder)
}

func TestASubscriberThatIsLateOrFullGetsTheWholeFile(t *testing.T) {
	r := newRig(t, lab.Options{Link: &lab.Shape{Rate: 30e6}})
	r.subscribe(r.National, "FULL")
	labtest.Must(t, lab.Done(r.National.API().PutPolicy(r.National.Vhost(), "small", rabbithole.Policy{
		Pattern: `TO\.FULL`, ApplyTo: "queues", Priority: 1000,
		Definition: rabbithole.PolicyDefinition{"max-length": 2, "overflow": "reject-publish", "delivery-limit": -1},
	})))
	f := r.write(radarName, sim.NoiseBytes(4), 24<<20)
	r.send(f)
	labtest.Eventually(t, "the file to be shown under way", func() bool {
		_, files := r.get(r.National.HTTP + "/api/v1/files")
		return bytes.Contains(files, []byte(radarName))
	})
	r.subscribe(r.National, "LATE")
	r.says(r.National.Servers[0].Process, "FULL is behind")
	for _, name := range []string{"LATE", "FULL"} {
		_, folder := r.deliver(r.National, name)
		r.arrives(f, folder)
	}
}

func TestAStoppedSubscribersPiecesLeaveRoomForOthersAndItsFileIsCounted(t *testing.T) {
	r := newRig(t, lab.Options{Settings: `overflow_size = "64MiB"`})
	r.subscribe(r.Province, "STOPPED")
	r.metctl(r.Province, "subscribe", "ALSO")
	labtest.Must(t, lab.Done(r.Province.API().PutPolicy(r.Province.Vhost(), "small", rabbithole.Policy{
		Pattern: `TO\.(STOPPED|ALSO)`, ApplyTo: "queues", Priority: 1000,
		Definition: rabbithole.PolicyDefinition{"max-length": 1, "overflow": "reject-publish", "delivery-limit": -1},
	})))
	r.subscribe(r.National, "RADAR")
	_, folder := r.deliver(r.National, "RADAR")
	f := r.write(radarName, sim.NoiseBytes(10), 80<<20)
	r.send(f)
	r.arrives(f, folder)
	relay := r.Province.Servers[0].Process
	r.says(relay, "STOPPED has skipped 1 reports")

	checker := sim.NewChecker("Q.OBS.TO.ALSO")
	network := sim.Network{Seed: 1, Stations: 100, Start: time.Now(), Step: time.Hour}
	labtest.Must(t, sim.Load{Source: network.Surface, Count: 100, Rate: 200, Checker: checker}.
		Send(t.Context(), r.Province.AMQP))
	r.says(relay, "ALSO is behind")
	checker.Watch(t.Context(), r.Province.AMQP)
	labtest.Must(t, checker.Await(t.Context(), labtest.Patience))
}

func TestAFileWhosePiecesAreGoneHoldsUpNoReplay(t *testing.T) {
	r := newRig(t, lab.Options{})
	r.send(r.write(radarName, zeros{}, leastSize))
	r.events(r.Province, radarName, "uplinked")
	small := r.write("small.txt", strings.NewReader("ZCZC small NNNN"), 15)
	r.send(small)
	r.events(r.Province, "small.txt", "delivered")
	labtest.Must(t, lab.Done(r.Province.API().DeleteQueue(r.Province.Vhost(), "S.OBS.PIECES")))
	labtest.Run(t, "metctl", append([]string{"topology", "apply", "--tier", "province"}, r.Province.Flags()...)...)

	r.subscribe(r.Province, "LATE", "--from", "1h")
	_, folder := r.deliver(r.Province, "LATE")
	r.arrives(small, folder)
	r.says(r.Province.Servers[0].Process, "LATE lacks some past reports")
	if out := r.ask(r.Province, "replay", "--from", "1h", "--queue", "LATE"); !strings.Contains(out, "no longer held") {
		t.Error(out)
	}
}

func TestAnotherProvinceGetsAFileOnlyIfItAsksForLargeOnes(t *testing.T) {
	r := newRig(t, lab.Options{})
	r.metctl(r.National, "subscribe", "--province", "BENC")
	neighbour, down := &lab.Tier{Access: labtest.Vhost(t)}, labtest.Link(t, lab.Shape{})
	labtest.Run(t, "metctl", append([]string{"topology", "apply", "--tier", "province"}, neighbour.Flags()...)...)
	// The province's account is one that the release made.
	dir := t.TempDir()
	labtest.Must(t, labtest.Released(t, "metctl").Run("metctl",
		slices.Concat([]string{"enrol", "province", "--out", dir}, r.National.Flags(), []string{"BENC"})...))
	t.Cleanup(func() { r.metctl(r.National, "revoke", "BENC") })
	labtest.Run(t, "metctl", append([]string{"topology", "apply", "--tier", "national"}, r.National.Flags()...)...)
	enrolment, err := os.ReadFile(filepath.Join(dir, "BENC.toml"))
	labtest.Must(t, err)
	account := regexp.MustCompile(`amqp://[^']*`).FindString(string(enrolment))
	relay := labtest.Start(t, "provincial-relay", append([]string{
		"run", "--state", t.TempDir(), "--http-listen", lab.Loopback(lab.FreePort()), "--centre", "BENC",
		"--uplink-broker", down.Via(account),
	}, neighbour.Flags()...)...)
	r.says(relay, "dispatching from")
	r.metctl(neighbour, "subscribe", "--remote", "SMALL")
	r.send(r.write("first.bin", sim.NoiseBytes(5), leastSize))
	r.events(r.National, "first.bin", "delivered")

	r.subscribe(neighbour, "RADAR", "--remote")
	_, folder := r.deliver(neighbour, "RADAR")
	f := r.write(radarName, sim.NoiseBytes(6), leastSize)
	r.send(f)
	r.arrives(f, folder)
	if down.Received() > leastSize*3/2 || down.Sent() > leastSize/4 {
		t.Errorf("%d bytes came down and %d went up, for one file of %d", down.Received(), down.Sent(), leastSize)
	}
	r.isEmpty(neighbour, "Q.OBS.TO.SMALL", lab.ProcessorQueue)

	// A report passes a file that would take minutes.
	down.Reshape(lab.Shape{Rate: 500e3})
	r.send(r.write("slow.bin", sim.NoiseBytes(7), leastSize))
	r.events(r.National, "slow.bin", "delivered")
	before, small := down.Received(), r.write("small.txt", strings.NewReader("ZCZC small NNNN"), 15)
	r.send(small)
	r.arrives(small, folder)
	if ahead := down.Received() - before; ahead > 1<<20 {
		t.Errorf("%d bytes came down ahead of the report", ahead)
	}
	r.metctl(r.National, "unsubscribe", "--yes", "BENC")
}

func TestAShovelSeesNoPiece(t *testing.T) {
	r := newRig(t, lab.Options{Shovel: true, Link: &lab.Shape{}})
	r.send(r.write(radarName, sim.NoiseBytes(7), leastSize))
	r.says(r.Province.Servers[0].Process, "no subscriber took 1 large files")
	if r.Link.Sent() > 1<<20 {
		t.Errorf("%d bytes went up", r.Link.Sent())
	}
}

func TestDeliverGivesAFileToACommandAndToAnotherBroker(t *testing.T) {
	r := newRig(t, lab.Options{})
	other, folder := labtest.Lab(t, lab.Options{}), t.TempDir()
	r.subscribe(r.Province, "SCRIPT")
	r.subscribe(r.Province, "PARTNER")
	r.subscribe(other.National, "RADAR")
	from := []string{"deliver", "--broker", r.Province.AMQP, "--rejects", t.TempDir(), "--queue"}
	labtest.Start(t, "metctl", append(from, "Q.OBS.TO.SCRIPT", "--",
		"sh", "-c", `cd "$0" && cat > part && mv part "$REPORT_FILENAME"`, folder)...)
	labtest.Start(t, "metctl", append(from, "Q.OBS.TO.PARTNER",
		"--to-broker", other.National.AMQP, "--to-exchange", lab.Exchange)...)
	_, onward := r.deliver(other.National, "RADAR")
	f := r.write(radarName, sim.RadarBytes(8), leastSize)
	r.send(f)
	r.arrives(f, folder)
	r.arrives(f, onward)
}

func TestAnUnfinishedFileIsShownUntilAnOperatorRemovesIt(t *testing.T) {
	r := newRig(t, lab.Options{})
	own := labtest.Link(t, lab.Shape{Rate: 20e6})
	r.stationBroker = own.Via(r.Province.AMQP)
	r.subscribe(r.Province, "RADAR")
	deliver, folder := r.deliver(r.Province, "RADAR")
	agent := r.runAgent()
	r.drop(r.write(radarName, sim.NoiseBytes(9), 40<<20))
	unfinished := func(args ...string) labtest.Result {
		return labtest.Try(t, "metctl",
			append([]string{"deliver", "unfinished", "--queue", "Q.OBS.TO.RADAR", "--folder", folder}, args...)...)
	}
	labtest.Eventually(t, "a first piece", func() bool { return strings.Contains(unfinished().Stdout, "of 40") })
	if status := labtest.Run(t, "station-client", r.station("status")...); !strings.Contains(status, "% of 40 MiB") {
		t.Errorf("the station shows no progress:\n%s", status)
	}
	agent.Kill()
	labtest.Must(t, deliver.Stop())
	labtest.Must(t, r.Province.Servers[0].Stop())
	r.metctl(r.Province, "unsubscribe", "--yes", "RADAR")

	marks, err := filepath.Glob(filepath.Join(folder, ".metrelay", "*", "*.pieces"))
	labtest.Must(t, err)
	labtest.Must(t, os.Chtimes(marks[0], time.Time{}, time.Now().Add(-2*time.Hour)))
	labtest.Must(t, deliver.Start())
	r.says(deliver, "is unfinished")
	if shown := unfinished(); shown.Status != 1 || !strings.Contains(shown.Stdout, "OVERDUE") {
		t.Errorf("%+v", shown)
	}
	removed := unfinished("--remove", strings.TrimSuffix(filepath.Base(marks[0]), ".pieces"))
	if left, _ := os.ReadDir(filepath.Dir(marks[0])); removed.Status != 0 || len(left) > 0 {
		t.Errorf("%+v; %d files are left", removed, len(left))
	}
}

func TestLargeIsRefusedWhereItCannotWork(t *testing.T) {
	r := newRig(t, lab.Options{})
	r.subscribe(r.National, "RADAR")
	for want, args := range map[string][]string{
		"needs --form batch":      {"--large", "NEW"},
		"cannot go with --max":    {"--large", "--form", "batch", "--max-age", "1m", "NEW"},
		"one consumer at a time":  {"--large", "--form", "batch", "MICAPS"},
		"unsubscribe first":       {"--large=false", "RADAR"},
		"is not for --province: ": {"--large", "--province", "BEHZ"},
	} {
		got := labtest.Try(t, "metctl", append(append([]string{"subscribe"}, r.National.Flags()...), args...)...)
		if got.Status == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%q gave %+v, want %q", args, got, want)
		}
	}
}
