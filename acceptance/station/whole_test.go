package station_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func (r *rig) awaitGone(f file) {
	r.Helper()
	labtest.Eventually(r, "the folder to be empty", func() bool {
		entries, err := os.ReadDir(filepath.Dir(r.path(f)))
		return err == nil && len(entries) == 0
	})
}

func (r *rig) awaitHeld(reason string) {
	r.Helper()
	r.awaitStatus("a file to be held as "+reason, func(s agent.Status) bool {
		return s.Held == 1 && strings.Contains(s.HeldFiles[0].Reason, reason)
	})
}

// create leaves a file open for writing, with its first bytes written.
func (r *rig) create(f file) *os.File {
	r.Helper()
	open, err := os.Create(r.path(f))
	labtest.Must(r, err)
	r.Cleanup(func() { open.Close() })
	_, err = open.Write(f.body)
	labtest.Must(r, err)
	return open
}

func TestAFileThatIsOpenForWritingIsNeitherSentNorRemoved(t *testing.T) {
	r := newRig(t)
	r.run("--settle", "20ms", "--delete")
	open := r.create(file{"slow.csv", []byte("first half,")})
	r.awaitHeld("open for writing")
	_, err := open.WriteString("second half")
	labtest.Must(t, errors.Join(err, open.Close()))
	whole := file{"slow.csv", []byte("first half,second half")}
	if mark := r.arrive(whole)[whole.name].Get(envelope.IncompleteHeader); mark != "" {
		t.Errorf("the whole file is marked: %s", mark)
	}
	r.awaitGone(whole)
}

func TestWholeMessagesOfAnOpenFileGoMarkedAndTheFileStays(t *testing.T) {
	r := newRig(t)
	r.run("--settle", "20ms", "--delete")
	first := hourly(0)
	open := r.create(first)
	if mark := r.arrive(first)[first.name].Get(envelope.IncompleteHeader); !strings.Contains(mark, "open") {
		t.Errorf("the first part is marked %q", mark)
	}
	r.nothingElse()
	_, err := open.Write(hourly(1).body)
	labtest.Must(t, errors.Join(err, open.Close()))
	whole := file{first.name, append(first.body, hourly(1).body...)}
	for string(r.next().Body) != string(whole.body) {
		continue
	}
	r.awaitGone(whole)
}

func TestANewFileWithTheLastOnesNameAndBytesIsSentBeforeItIsRemoved(t *testing.T) {
	r := newRig(t)
	r.run("--settle", "20ms", "--delete")
	for range 2 {
		r.write(hourly(0))
		r.arrive(hourly(0))
		r.awaitGone(hourly(0))
	}
}

func TestTheSameBytesAreNewWhereOnlyTheDateTellsTheTime(t *testing.T) {
	r := newRig(t)
	r.run("--settle", "20ms")
	dry := file{"rain.csv", []byte("0.0")}
	r.write(dry)
	first := r.arrive(dry)[dry.name]
	r.date(dry, time.Now().Add(time.Hour))
	if second := r.arrive(dry)[dry.name]; second.OTime == first.OTime {
		t.Errorf("both are for %s", first.OTime)
	}
}

func TestAFileThatReturnsToItsFirstContentsIsNoRepeat(t *testing.T) {
	r := newRig(t)
	r.run()
	a, b := hourly(0), file{hourly(0).name, hourly(1).body}
	var versions []*envelope.Report
	for _, f := range []file{a, b, a} {
		r.write(f)
		versions = append(versions, r.arrive(f)[f.name])
	}
	if versions[2].Identity() == versions[0].Identity() {
		t.Error("the centre would drop the third version")
	}
	r.nothingElse()
	r.expect(0, nil, "send", r.path(a))
	if r.next().Identity() != versions[2].Identity() {
		t.Error("the same file, sent once more, is no repeat of its last version")
	}
	r.expect(0, nil, "resend", a.name)
	for i, version := range versions {
		if again := r.next(); again.SendTime != version.SendTime || again.SHA256 != version.SHA256 {
			t.Errorf("version %d was sent at %s, and its resend says %s", i+1, version.SendTime, again.SendTime)
		}
	}
}

func TestAFileThatNeverStopsChangingIsShownAndSent(t *testing.T) {
	r := newRig(t)
	r.run("--settle", "1s", "--hold", "3s")
	writing := make(chan struct{})
	defer close(writing)
	go func() {
		for {
			select {
			case <-writing:
				return
			case <-time.After(20 * time.Millisecond):
				_ = appendTo(filepath.Join(r.dir, "log.csv"), "1,2\n")
			}
		}
	}()
	r.awaitHeld("it keeps changing")
	for range 2 {
		if report := r.next(); report.Get(envelope.IncompleteHeader) == "" {
			t.Errorf("%d bytes came unmarked", len(report.Body))
		}
	}
}

func appendTo(path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

func TestAFileReplacedWithTheSameSizeAndDateIsSent(t *testing.T) {
	r := newRig(t)
	process := r.run("--settle", "20ms")
	long := time.Now().AddDate(0, -1, 0)
	r.nothingElse()
	for _, body := range []string{"old", "new"} {
		labtest.Must(t, process.Stop())
		f := file{"same.csv", []byte(body)}
		r.write(f)
		r.date(f, long)
		labtest.Must(t, process.Start())
		r.arrive(f)
		r.nothingElse()
	}
}

var warning = file{"sigmet.txt", []byte("ZCZC 001\r\r\nWSCI31 ZSSS 010600\r\r\nZSHA SIGMET 1 VALID 010600/011000")}

func TestAWarningGoesWhenItsWriterClosesIt(t *testing.T) {
	r := newRig(t)
	r.run("--settle", "1h", "--hold", "1h")
	open := r.create(warning)
	r.nothingElse()
	labtest.Must(t, open.Close())
	if lane := r.arrive(warning)[warning.name].Lane; lane != envelope.LaneUrgent {
		t.Errorf("it came as %s", lane)
	}
}

func TestAWarningPassesALiveFileOnASlowLink(t *testing.T) {
	r := newRig(t)
	r.run("--settle", "10ms")
	r.nothingElse()
	r.link.Reshape(lab.Shape{Rate: 32_000, RTT: 40 * time.Millisecond})
	before, live := r.link.Sent(), noise("live.bin", 100_000)
	r.write(live)
	labtest.Eventually(t, "the file to be on its way", func() bool { return r.link.Sent() > before+4000 })
	r.write(warning)
	r.arrive(warning)
	r.link.Reshape(lab.Shape{})
	if lane := r.arrive(live)[live.name].Lane; lane != envelope.LaneLive {
		t.Errorf("the file came as %s", lane)
	}
}

func TestAWarningIsTakenIntoAFullSpool(t *testing.T) {
	r := newRig(t)
	r.link.Cut()
	r.run("--spool-limit", "4KiB", "--settle", "10ms")
	files := series(0, 30)
	r.write(files...)
	r.awaitProblem("the spool is full")
	before := r.status().Waiting
	r.write(warning)
	r.awaitStatus("the warning to wait", func(s agent.Status) bool { return s.Waiting == before+1 })
	r.link.Restore()
	r.arrive(append(files, warning)...)
}

func TestASpoolCutToNothingHasEveryFileTakenAgain(t *testing.T) {
	r := newRig(t)
	r.link.Cut()
	process := r.run()
	files := series(0, 3)
	r.write(files...)
	r.awaitStatus("all to wait", func(s agent.Status) bool { return s.Waiting == len(files) })
	process.Kill()
	for _, f := range files {
		r.date(f, time.Now().AddDate(0, 0, -3))
	}
	labtest.Must(t, os.Truncate(filepath.Join(r.state, "spool.db"), 0))
	r.link.Restore()
	labtest.Must(t, process.Start())
	for name, report := range r.arrive(files...) {
		if report.Get(envelope.RevisedHeader) == "" {
			t.Errorf("%s could be dropped as the repeat of an earlier version", name)
		}
	}
	r.awaitLog(process, "the spool is damaged")
}

func TestReportsMadeUnderAMistypedCentreGoUnderTheRightOne(t *testing.T) {
	r := newRig(t)
	paths := r.write(series(0, 2)...)
	r.expect(0, nil, "send", paths[0], "--centre", "BEZF")
	r.arrive(hourly(0))
	r.link.Cut()
	r.expect(3, nil, "send", paths[1], "--centre", "BEZF", "--wait", "0s")
	r.link.Restore()
	r.expect(0, nil, "resend", hourly(0).name)
	for name, report := range r.arrive(series(0, 2)...) {
		if report.Centre != "BEFZ" {
			t.Errorf("%s came under %s", name, report.Centre)
		}
	}
}
