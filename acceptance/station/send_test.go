package station_test

import (
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestSendAndInspectAgree(t *testing.T) {
	r := newRig(t)
	f := file{"Z_SURF_I_58847_20260301060000_O_AWS_FTM-CCA.BIN", hourly(0).body}
	path := r.write(f)[0]
	r.expect(0, says("1 confirmed"), "send", path, "--form", "cts2")
	got := r.arrive(f)[f.name]
	if got.Key != "R.58847.NATIONAL.SURF.A.0001.0044.R001" || got.OTime != "20260301060000" || got.BBB != "CCA" ||
		got.Lane != "live" {
		t.Errorf("sent %s %+v", got.Key, got.Header)
	}
	var shown []envelope.Header
	labtest.Must(t, json.Unmarshal([]byte(r.try("inspect", "--json", path).Stdout), &shown))
	if got.UUID, got.SendTime = "", ""; shown[0] != got.Header {
		t.Errorf("inspect shows %+v", shown[0])
	}
	r.expect(0, says("name Z_SURF_*_O_AWS_FTM.BIN"), "inspect", path)

	r.expect(0, nil, "send", path, "--code", "m.0001.0001.r001", "--station", "54511", "--time", "2026-03-02 08:00 BJT",
		"--bbb", "CCC")
	got = r.next()
	if got.Key != "R.58847.NATIONAL.SEVP.M.0001.0001.R001" ||
		got.Station+got.OTime+got.BBB != "5451120260302000000CCC" {
		t.Errorf("with flags: %s %+v", got.Key, got.Header)
	}
}

// writeTooLarge makes a sparse file that is over the limit, and returns its path.
func (r *rig) writeTooLarge() string {
	made, path := filepath.Join(r.TempDir(), "huge"), filepath.Join(r.dir, "huge")
	labtest.Must(r.T, errors.Join(os.WriteFile(made, nil, 0o600), os.Truncate(made, envelope.MaxFile+1)))
	labtest.Must(r.T, os.Rename(made, path))
	return path
}

func TestBadFilesAreNamedAndHoldUpNoOther(t *testing.T) {
	r := newRig(t)
	unknown := file{"值班 记录,1;2.txt", []byte("Ver=not a prefix")}
	paths := append(r.write(file{"empty", nil}, unknown, hourly(0)), r.writeTooLarge())
	r.expect(1, says("empty: it is empty", "over the limit of 16 GiB", "missing: it cannot be read", "class Z",
		"modification time", "2 confirmed"), "send", append(paths, filepath.Join(r.dir, "missing"))...)
	if got := r.arrive(unknown, hourly(0))[unknown.name]; !strings.HasPrefix(got.Code, "Z.") || got.OTime == "" {
		t.Errorf("the unknown file: %+v", got.Header)
	}
	r.expect(1, says("IIIII is too long"), "send", paths[2], "--station", strings.Repeat("5", 2000))
	r.expect(1, says("too long"), "send", paths[2], "--sender", strings.Repeat("5", 300))
	config := r.write(file{"settings.toml", []byte("center = 'BEFZ'")})[0]
	r.expect(1, says(`unknown setting "center"`), "send", paths[2], "--config", config)
}

func TestReportsAreKeptUntilTheyCanLeave(t *testing.T) {
	r := newRig(t)
	paths := r.write(series(0, 4)...)
	r.link.Cut()
	r.expect(3, says("cannot reach", "1 kept", "Nothing is lost", "station-client run"), "send", paths[0],
		"--wait", "200ms")
	r.link.Restore()

	wrong, _ := url.Parse(r.broker)
	wrong.User = url.UserPassword(wrong.User.Username(), "not-the-secret")
	result := r.try("send", paths[1], "--broker", wrong.String())
	if result.Status != 3 || !strings.Contains(result.Stderr, "password") ||
		strings.Contains(result.Stderr, "not-the-secret") {
		t.Errorf("with a wrong password: %+v", result)
	}
	r.expect(3, says("no exchange 'X.TYPO'"), "send", paths[2], "--exchange", "X.TYPO", "--sender", "5884",
		"--wait", "2s")

	labtest.Must(t, os.RemoveAll(r.dir))
	r.expect(0, nil, "send")
	for name, report := range r.arrive(series(0, 3)...) {
		if report.Sender != "58847" || envelope.KeySender(report.Key) != "58847" {
			t.Errorf("%s came as %s", name, report.Key)
		}
	}
}

func TestAReportWithNoQueueWaitsAndHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	labtest.Must(t, r.ch.QueueUnbind("reports", "R.#", "X.OBS", nil))
	labtest.Must(t, r.ch.QueueBind("reports", "R.#.A.0001.0044.R001", "X.OBS", false, nil))
	r.run()
	stray := file{"Z_SURF_I_58847_20260301060000_O_AWS-MM_FTM.BIN", hourly(0).body}
	r.write(stray, hourly(1))
	r.arrive(hourly(1))
	r.awaitProblem("no queue is bound")
	labtest.Must(t, r.ch.QueueBind("reports", "R.#", "X.OBS", false, nil))
	r.arrive(stray)
	labtest.Eventually(t, "a clean status", func() bool { return r.try("status").Status == 0 })
}

func TestCommandsWorkWhileTheAgentRuns(t *testing.T) {
	r := newRig(t)
	r.expect(3, says("not running"), "status")
	process := r.run()
	r.write(series(0, 3)...)
	first := r.arrive(series(0, 3)...)[hourly(1).name]
	r.nothingElse()

	outside := filepath.Join(t.TempDir(), hourly(9).name)
	labtest.Must(t, os.WriteFile(outside, hourly(9).body, 0o644))
	labtest.Run(t, "station-client", "send", "--state", r.state, outside)
	r.arrive(hourly(9))
	r.expect(0, says("running and connected", hourly(9).name), "status")
	r.expect(1, says("already running"), "run")
	r.expect(1, says("another --state"), "send", outside, "--sender", "54511")

	r.expect(0, says("2 confirmed"), "resend", "--from", "2026-03-01 01:00", "--to", "2026-03-01 02:00",
		"--code", "A.0001")
	again := r.arrive(series(1, 3)...)[hourly(1).name]
	if again.Identity() == first.Identity() || again.UUID == first.UUID {
		t.Errorf("dispatch would drop the resend: %+v", again.Header)
	}
	labtest.Must(t, process.Stop())
	r.expect(0, says("1 confirmed"), "resend", r.path(hourly(1)))
	r.arrive(hourly(1))
	r.expect(1, says("no sent report matches"), "resend", "--time", "2020-01-01")
}
