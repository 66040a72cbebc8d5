//go:build packages

// Package packages_test runs the main job from installed programs. scripts/test-packages starts it.
package packages_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

const module = "github.com/metrelay/metrelay"

var programs = []string{"station-client", "provincial-relay", "national-ingest", "metctl"}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = "/"
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, args[0], err, out)
	}
	return strings.TrimSpace(string(out))
}

// observe writes a station's report into dir, and returns its path.
func observe(t *testing.T, dir string, checker *sim.Checker, hoursAgo time.Duration) string {
	r := sim.NewStation(1, 0).Report(time.Now().UTC().Truncate(time.Hour).Add(-hoursAgo * time.Hour))
	checker.Expect(r.FileName, r.Body, "", time.Now())
	labtest.Must(t, os.WriteFile(filepath.Join(dir, r.FileName), r.Body, 0o644))
	return filepath.Join(dir, r.FileName)
}

// startUnit does what systemd would with a program's unit, but for the sandbox.
func startUnit(t *testing.T, program string) *lab.Process {
	path := "/usr/lib/systemd/system/" + program + ".service"
	run(t, "systemd-analyze", "verify", path)
	unit, err := os.ReadFile(path)
	labtest.Must(t, err)
	value := func(key string) string { return string(regexp.MustCompile(key + "=(.*)").FindSubmatch(unit)[1]) }
	p := &lab.Process{
		Name: program, Path: "/usr/bin/setpriv", Log: filepath.Join(t.TempDir(), "log"),
		Args: strings.Fields("--reuid " + value("User") + " " + strings.ReplaceAll(value("ExecStart"), `"`, "")),
	}
	labtest.Must(t, p.Start())
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			t.Log(p.Tail())
		}
	})
	return p
}

func TestDebFiles(t *testing.T) {
	dist := os.Getenv("LAB_PACKAGES")
	debs, _ := filepath.Glob(dist + "/*.deb")
	if dist == "" || len(debs) != len(programs) {
		t.Fatal("run scripts/test-packages, which keeps the packages off this machine")
	}
	run(t, "env", "-C", dist, "sha256sum", "--check", "SHA256SUMS")
	install := append([]string{"--install"}, debs...)
	run(t, "dpkg", install...)
	for _, program := range programs {
		if version := run(t, program, "--version"); !strings.HasSuffix(version, " 0.0.1") {
			t.Errorf("the version is %q", version)
		}
	}

	province, national, enrolled, watched := labtest.Vhost(t), labtest.Vhost(t), t.TempDir(), "/var/lib/observed"
	labtest.Must(t, os.Mkdir(watched, 0o755))
	config := func(program string) string { return "--config=/etc/metrelay/" + program + ".toml" }
	listen := func() string { return "--http-listen=" + lab.Loopback(lab.FreePort()) }
	run(t, "national-ingest", append([]string{"init", config("national-ingest"), listen()}, national.Flags()...)...)
	run(t, "provincial-relay", append(
		[]string{
			"init",
			config("provincial-relay"),
			listen(),
			"--centre",
			lab.Centre,
			"--uplink-broker",
			national.AMQP,
		},
		province.Flags()...)...)
	station := sim.NewStation(1, 0).ID
	run(t, "metctl", "enrol", "station", station, config("provincial-relay"), "--out", enrolled, "--watch", watched)
	t.Cleanup(func() { labtest.Must(t, lab.Done(province.API().DeleteUser(station))) })
	run(t, "station-client", "init", filepath.Join(enrolled, station+".toml"))

	checker := sim.NewChecker(lab.CIMISSQueue, lab.MICAPSQueue)
	checker.Watch(t.Context(), national.AMQP)
	startUnit(t, "national-ingest")
	startUnit(t, "provincial-relay")
	agent := startUnit(t, "station-client")
	observe(t, watched, checker, 0)
	labtest.Must(t, checker.Await(t.Context(), labtest.Patience))

	// A report waits in the spool, and its file is gone, when the packages are installed again.
	labtest.Must(t, agent.Stop())
	file := observe(t, watched, checker, 1)
	away := "--broker=amqp://" + station + ":x@" + lab.Loopback(lab.FreePort())
	out, err := exec.Command("setpriv", "--reuid", "metrelay", "station-client", "send", config("station-client"), away,
		file).CombinedOutput()
	if err == nil {
		t.Fatalf("sent with no broker: %s", out)
	}
	labtest.Must(t, os.Remove(file))
	run(t, "dpkg", install...)
	startUnit(t, "station-client")
	labtest.Must(t, checker.Await(t.Context(), labtest.Patience))

	run(t, "dpkg", append([]string{"--purge"}, programs...)...)
	run(t, "test", "-s", "/etc/metrelay/station-client.toml", "-a", "-d", "/var/lib/metrelay/station-client", "-a", "!",
		"-e", "/usr/bin/metctl")
}

func TestGoInstall(t *testing.T) {
	source, err := filepath.Abs("../..")
	labtest.Must(t, err)
	bin, clone := t.TempDir(), t.TempDir()
	run(t, "git", "clone", "--quiet", "--bare", "--single-branch", source, clone)
	for name, value := range map[string]string{
		"GOBIN": bin, "GOPRIVATE": module, "GIT_ALLOW_PROTOCOL": "file",
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + clone + ".insteadOf",
		"GIT_CONFIG_VALUE_0": "https://" + module,
	} {
		t.Setenv(name, value)
	}
	args, commit := []string{"install"}, run(t, "git", "-C", clone, "rev-parse", "HEAD")
	for _, program := range programs {
		args = append(args, module+"/"+program+"@"+commit)
	}
	run(t, "go", args...)

	l, err := lab.New(t.TempDir(), func(name string) string {
		return filepath.Join(bin, name)
	}, labtest.Vhost(t), labtest.Vhost(t), lab.Options{})
	labtest.Must(t, err)
	t.Cleanup(l.Close)
	labtest.Must(t, l.Start())
	checker := sim.NewChecker(lab.CIMISSQueue, lab.MICAPSQueue)
	checker.Watch(t.Context(), l.National.AMQP)
	run(t, filepath.Join(bin, "station-client"), "send", "--broker", l.Province.AMQP, "--sender", "58847",
		"--centre", lab.Centre, "--state", t.TempDir(), observe(t, t.TempDir(), checker, 0))
	labtest.Must(t, checker.Await(t.Context(), labtest.Patience))
}
