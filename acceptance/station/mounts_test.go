package station_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// needRoot skips a test that mounts or changes accounts, but not in CI.
func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		labtest.SkipOutsideCI(t, "this test needs root")
	}
}

// smallDisk returns a folder that is a file system of its own.
func smallDisk(t *testing.T, size string) string {
	t.Helper()
	needRoot(t)
	dir := t.TempDir()
	labtest.Must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+size))
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

func TestSentReportsGiveWayOnAFullDisk(t *testing.T) {
	r := newRig(t)
	r.state = smallDisk(t, "6m")
	r.run("--settle", "1ms")
	for i := range 40 {
		f := noise(fmt.Sprintf("%d.bin", i), 300_000)
		r.write(f)
		r.arrive(f)
	}
}

func TestFilesAreMovedToAnotherMount(t *testing.T) {
	r := newRig(t)
	sent := smallDisk(t, "1m")
	r.run("--settle", "10ms", "--move-to", sent)
	for i, suffix := range []string{"", ".1"} {
		f := file{hourly(0).in("03").name, hourly(i).body}
		r.write(f)
		r.arrive(f)
		r.awaitGone(f)
		moved, err := os.ReadFile(filepath.Join(sent, f.name+suffix))
		if err != nil || string(moved) != string(f.body) {
			t.Fatalf("the moved file has %d of %d bytes: %v", len(moved), len(f.body), err)
		}
	}
}

func TestWithoutTheRightToProbeAFileIsSentWhenClosedAndStays(t *testing.T) {
	r := newRig(t)
	needRoot(t)
	args := r.args("run", "--watch", r.dir, "--scan", "100ms", "--settle", "10ms", "--delete")
	process := &lab.Process{
		Name: "station-client", Path: "setpriv", Log: filepath.Join(t.TempDir(), "log"),
		Args: append([]string{"--bounding-set=-lease", labtest.Program(t, "station-client")}, args...),
	}
	labtest.Must(t, process.Start())
	t.Cleanup(process.Kill)
	r.awaitLog(process, "ready:")
	f := file{"theirs.csv", []byte("1,2")}
	open := r.create(file{f.name, nil})
	labtest.Must(t, open.Chown(12345, 12345))
	_, err := open.Write(f.body)
	labtest.Must(t, err)
	r.awaitHeld("open for writing")
	labtest.Must(t, open.Close())
	r.arrive(f)
	r.awaitProblem("CAP_LEASE")
	_, err = os.Stat(r.path(f))
	labtest.Must(t, err)
}
