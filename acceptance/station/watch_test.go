package station_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestNewFoldersAreWatchedAndClutterIsNot(t *testing.T) {
	r := newRig(t)
	r.state = filepath.Join(r.dir, "state")
	r.run("--watch", filepath.Join(r.dir, "2026"), "--ignore", "*.LOG", "--settle", "50ms")
	deep := hourly(0).in("2026/三月 数据/a")
	r.write(file{"a.TMP", []byte("x")}, file{"Thumbs.db", []byte("x")}, file{"~$a.doc", []byte("x")},
		file{"isos.log", []byte("x")}, hourly(5).in(".git"), deep)
	labtest.Must(t, os.Symlink(r.path(hourly(5).in(".git")), filepath.Join(r.dir, "link")))
	r.arrive(deep)
	r.nothingElse()
	r.expect(0, says("link: it is a link"), "status")
}

func TestAFolderThatIsMissingAtFirstIsWatchedWhenItComes(t *testing.T) {
	r := newRig(t)
	r.dir = filepath.Join(r.dir, "share")
	r.run()
	r.awaitProblem("cannot read a watched folder")
	for i := range 2 {
		labtest.Must(t, os.RemoveAll(r.dir))
		r.write(hourly(i))
		r.arrive(hourly(i))
	}
}

func TestAFileLeavesWhenItIsWhole(t *testing.T) {
	r := newRig(t)
	r.run("--settle", "1h")
	slow := hourly(0)
	r.write(file{slow.name, slow.body[:100]}, file{"no-end.csv", []byte("1,2")})
	r.awaitStatus("the file to be held", func(s agent.Status) bool {
		return s.Held == 1 && strings.Contains(s.HeldFiles[0].Reason, "has 100 of its")
	})
	r.write(slow)
	r.arrive(slow)

	renamed := file{"renamed.csv", []byte("3,4")}
	labtest.Must(t, os.Rename(r.write(file{"renamed.TMP", renamed.body})[0], r.path(renamed)))
	r.arrive(renamed)
	r.nothingElse()
}

func TestAFileWithNoEndLeavesOnceItRests(t *testing.T) {
	r := newRig(t)
	r.run("--settle", "200ms", "--hold", "1s")
	plain, broken := file{"plain.csv", []byte("1,2")}, file{hourly(0).name, hourly(0).body[:100]}
	r.write(plain, broken, file{"empty", nil})
	r.writeTooLarge()
	got := r.arrive(plain, broken)
	if got[plain.name].Get("Incomplete") != "" ||
		!strings.Contains(got[broken.name].Get("Incomplete"), "has 100 of its") {
		t.Errorf("marks: %v and %v", got[plain.name].Extra, got[broken.name].Extra)
	}
	r.nothingElse()
	r.expect(0, says("empty: it is empty", "over the limit of 16 GiB"), "status")
}

func TestARestartSendsWhatChangedAndNothingElse(t *testing.T) {
	r := newRig(t)
	process := r.run()
	r.write(series(0, 3)...)
	r.arrive(series(0, 3)...)
	r.write(hourly(0))
	r.nothingElse()
	process.Kill()

	changed := file{hourly(1).name, hourly(7).body}
	r.write(changed, hourly(2), hourly(3), hourly(4))
	r.date(hourly(3), time.Now().AddDate(-20, 0, 0)) // as a clock that has jumped would date them
	r.date(hourly(4), time.Now().AddDate(20, 0, 0))
	labtest.Must(t, process.Start())
	r.arrive(changed, hourly(3), hourly(4))
	r.nothingElse()
}

// A write through a hard link in another folder gives the watched folder no event, as on a network share.
func TestAScanFindsAChangeThatGaveNoEvent(t *testing.T) {
	r := newRig(t)
	r.run()
	outside := filepath.Join(t.TempDir(), "link")
	labtest.Must(t, os.Link(r.write(hourly(0))[0], outside))
	r.arrive(hourly(0))
	labtest.Must(t, os.WriteFile(outside, hourly(1).body, 0o644))
	r.arrive(file{hourly(0).name, hourly(1).body})
}

func TestTheFirstStartSendsOnlyRecentFiles(t *testing.T) {
	r := newRig(t)
	old, recent := series(0, 3), series(3, 1206) // more than a batch, and no multiple of one
	r.write(append(recent, old...)...)
	for _, f := range old {
		r.date(f, time.Now().AddDate(-1, 0, 0))
	}
	r.date(recent[0], time.Now().Add(-time.Minute))
	process := r.run()
	if lane := r.arrive(recent...)[recent[0].name].Lane; lane != "backlog" {
		t.Errorf("a recent file came as %s", lane)
	}
	r.awaitLog(process, "left 3 files")
	labtest.Must(t, process.Stop())
	labtest.Must(t, process.Start())
	r.nothingElse()
	r.expect(0, says("3 files that were old"), "status")
	r.expect(0, says("1207 confirmed"), "send", r.dir)
}

func TestABurstLosesNoFile(t *testing.T) {
	r := newRig(t)
	process := r.run("--scan", "1h")
	process.Freeze()
	files := series(0, 20)
	for range 500 { // more events than the kernel queues
		for _, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"} {
			labtest.Must(t, os.Remove(r.write(file{name + ".tmp", []byte("x")})[0]))
		}
	}
	r.write(files...)
	process.Thaw()
	r.arrive(files...)
}

func TestFilesAreTidiedOnlyAfterTheirConfirm(t *testing.T) {
	for _, option := range []string{"--delete", "--move-to"} {
		t.Run(option, func(t *testing.T) {
			r := newRig(t)
			f, args := hourly(0).in("03"), []string{"--settle", "10ms", option}
			if option == "--move-to" {
				args = append(args, filepath.Join(r.dir, "sent"))
			}
			r.link.Cut()
			r.run(args...)
			r.write(f)
			r.awaitStatus("the report to wait", func(s agent.Status) bool { return s.Waiting == 1 })
			time.Sleep(300 * time.Millisecond)
			_, err := os.Stat(r.path(f))
			labtest.Must(t, err)
			r.link.Restore()
			r.arrive(f)
			r.awaitGone(f)
			if _, err := os.Stat(r.path(f.in("sent"))); (err == nil) != (option == "--move-to") {
				t.Errorf("the moved file: %v", err)
			}
			r.nothingElse()
		})
	}
}
