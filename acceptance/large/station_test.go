package large

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/program/disk"
)

func TestAFileThatChangesOrVanishesOnTheWayArrivesAsItWas(t *testing.T) {
	r := newRig(t, lab.Options{})
	own := labtest.Link(t, lab.Shape{Rate: 80e6})
	r.stationBroker = own.Via(r.Province.AMQP)
	r.subscribe(r.Province, "RADAR")
	_, folder := r.deliver(r.Province, "RADAR")
	r.runAgent("--settle", "200ms", "--spool-limit", "1MiB")
	first, watched := r.write(radarName, sim.NoiseBytes(1), leastSize), filepath.Join(r.watched, radarName)
	r.drop(first)
	labtest.Eventually(t, "the first version to be under way", func() bool { return own.Sent() > 1<<20 })
	own.Cut()
	digest, err := sim.WriteLarge(watched, sim.NoiseBytes(2), leastSize)
	labtest.Must(t, err)
	third := r.write("third.bin", zeros{}, leastSize)
	labtest.Eventually(t, "the second version to be taken", func() bool {
		return strings.Count(labtest.Try(t, "station-client", r.station("status")...).Stdout, "% of 16 MiB") == 2
	})
	labtest.Must(t, os.Remove(watched))
	r.drop(third)
	labtest.Eventually(t, "a third file to be held", func() bool {
		return strings.Contains(labtest.Try(t, "station-client", r.station("status")...).Stdout, "raise spool_limit")
	})
	// The limit that holds a large file keeps no small one out.
	small := r.write("small.txt", strings.NewReader("ZCZC small NNNN"), 15)
	r.drop(small)
	own.Restore()
	r.arrives(small, folder)
	r.arrives(third, folder)
	labtest.Eventually(t, "the second version to replace the first", func() bool {
		got, _ := disk.DigestFile(t.Context(), filepath.Join(folder, radarName))
		return got == digest
	})
	if versions := r.events(r.Province, radarName, "delivered").Reports; len(versions) != 2 ||
		versions[0].Header.SHA256 != first.digest {
		t.Errorf("the first version did not pass whole: %+v", versions)
	}
}

func TestAFileThatIsRewrittenWhileItIsCopiedIsNoMixture(t *testing.T) {
	r := newRig(t, lab.Options{})
	r.subscribe(r.Province, "RADAR")
	_, folder := r.deliver(r.Province, "RADAR")
	r.runAgent("--settle", "100ms")
	const size = 128 << 20
	f, watched := r.write(radarName, zeros{}, size), filepath.Join(r.watched, radarName)
	r.drop(f)
	labtest.Eventually(t, "the copy to begin", func() bool {
		copies, _ := os.ReadDir(filepath.Join(r.state, "large"))
		return len(copies) > 0
	})
	changed, err := os.OpenFile(watched, os.O_WRONLY, 0)
	labtest.Must(t, err)
	for _, at := range []int64{0, size - 1} { // behind the copy, and ahead of it
		_, err := changed.WriteAt([]byte{1}, at)
		labtest.Must(t, err)
	}
	labtest.Must(t, changed.Close())
	labtest.Eventually(t, "the new version", func() bool {
		got, err := os.ReadFile(filepath.Join(folder, radarName))
		if err == nil && got[0] != got[size-1] {
			t.Fatal("a mixture has arrived")
		}
		return err == nil && got[0] == 1
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestADamagedCopyIsNotConfirmedAndTheFileIsTakenAgain(t *testing.T) {
	r := newRig(t, lab.Options{})
	own := labtest.Link(t, lab.Shape{})
	r.stationBroker = own.Via(r.Province.AMQP)
	own.Cut()
	r.subscribe(r.Province, "RADAR")
	_, folder := r.deliver(r.Province, "RADAR")
	moved := t.TempDir()
	agent := r.runAgent("--move-to", moved, "--settle", "200ms", "--scan", "200ms")
	f := r.write(radarName, sim.NoiseBytes(3), leastSize)
	r.drop(f)
	kept := filepath.Join(r.state, "large", f.digest)
	labtest.Eventually(t, "the copy", func() bool { return os.Truncate(kept, leastSize-1) == nil })
	own.Restore()
	r.says(agent, "its copy in the spool is damaged")
	r.arrives(f, folder)
	r.arrives(f, moved)
}

func TestSendFailsForALostCopyAndDoesNotWaitForAnothersLargeFile(t *testing.T) {
	r := newRig(t, lab.Options{})
	own := labtest.Link(t, lab.Shape{Rate: 1e6})
	r.stationBroker = own.Via(r.Province.AMQP)
	own.Cut()
	kept := labtest.Try(t, "station-client", r.station("send", "--wait", "1ms",
		r.write("slow.bin", sim.NoiseBytes(4), 64<<20).path)...)
	if kept.Status != 3 {
		t.Fatalf("%+v", kept)
	}
	own.Restore()
	r.send(r.write("small.txt", strings.NewReader("ZCZC small NNNN"), 15))

	r.state = t.TempDir()
	own.Cut()
	own.Reshape(lab.Shape{})
	f := r.write(radarName, zeros{}, leastSize)
	send := labtest.Start(t, "station-client", r.station("send", "--wait", "1m", f.path)...)
	labtest.Eventually(t, "the copy", func() bool {
		return os.Remove(filepath.Join(r.state, "large", f.digest)) == nil
	})
	own.Restore()
	if err := send.Wait(labtest.Patience); err == nil || !strings.Contains(send.Output(), "0 confirmed") {
		t.Errorf("send ended with %v:\n%s", err, send.Output())
	}
}

func TestAFileWithNoRoomIsRefusedWithTheRemedy(t *testing.T) {
	r := newRig(t, lab.Options{})
	huge := filepath.Join(t.TempDir(), "huge.bin")
	labtest.Must(t, os.WriteFile(huge, nil, 0o600))
	labtest.Must(t, os.Truncate(huge, envelope.MaxFile+1))
	r.state = labtest.SmallDisk(t, 32)
	got := labtest.Try(t, "station-client", r.station("send", huge, r.write(radarName, zeros{}, leastSize).path)...)
	if got.Status != 1 || !strings.Contains(got.Stderr, "over the limit of 16 GiB") ||
		!strings.Contains(got.Stderr, "set state to a larger disk") {
		t.Errorf("%+v", got)
	}
}

func TestAnAccountOfTheReleaseSendsPiecesAfterInitAndOnlyItsOwn(t *testing.T) {
	t.Parallel()
	released := labtest.Released(t, "metctl")
	labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) {
		r, name, dir := &rig{T: t, state: t.TempDir()}, labtest.Unique("radar"), t.TempDir()
		for _, args := range [][]string{
			{"topology", "apply", "--tier", "province"},
			{"enrol", "gateway", "--station", "Z9591", "--centre", lab.Centre, "--out", dir},
		} {
			args = append(args, vhost.Flags()...)
			if args[0] == "enrol" {
				args = append(args, name)
			}
			labtest.Must(t, released.Run("metctl", args...))
		}
		send := []string{"send", "--config", filepath.Join(dir, name+".toml"), "--state", r.state}
		forged := strings.Replace(radarName, "Z9591", "Z9592", 1)
		got := labtest.Try(t, "station-client", slices.Concat(send, []string{
			"--wait", "1ms", r.write(radarName, zeros{}, leastSize).path, r.write(forged, zeros{}, leastSize).path,
		})...)
		if got.Status != 3 {
			t.Fatalf("%+v", got)
		}
		if got := labtest.Try(t, "station-client", append(send, "--wait", "1s")...); got.Status != 3 ||
			!strings.Contains(got.Stderr, "provincial-relay init") {
			t.Fatalf("before init: %+v", got)
		}
		settings := append(vhost.Flags(), "--config", filepath.Join(dir, "relay.toml"))
		labtest.Run(t, "provincial-relay", slices.Concat([]string{
			"init", "--centre", lab.Centre, "--state", t.TempDir(),
			"--uplink-broker", vhost.AMQP, "--uplink-mode", "plain", "--http-listen", lab.Loopback(lab.FreePort()),
		}, settings)...)
		labtest.Run(t, "station-client", send...)
		relay := labtest.Start(t, "provincial-relay", append([]string{"run"}, settings...)...)
		r.says(relay, "to download the last, "+radarName)
		r.says(relay, "have not gone to the national centre")
		r.says(relay, `claims the station "Z9592"`)
	})
}
