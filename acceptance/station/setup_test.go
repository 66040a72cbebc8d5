package station_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// enrol makes an account that is held to its own keys, and returns its name; its password is secret.
//
//nolint:bodyclose // lab.Done closes them
func (r *rig) enrol(secret string) string {
	name, api, vhost := labtest.Unique("s"), r.vhost.API(), r.vhost.Vhost()
	labtest.Must(r, lab.Done(api.PutUser(name, rabbithole.UserSettings{Password: secret})))
	r.Cleanup(func() { _ = lab.Done(api.DeleteUser(name)) })
	labtest.Must(r, lab.Done(api.UpdatePermissionsIn(vhost, name, rabbithole.Permissions{Write: `^X\.OBS$`})))
	labtest.Must(r,
		lab.Done(api.UpdateTopicPermissionsIn(vhost, name,
			rabbithole.TopicPermissions{Exchange: "X.OBS", Write: `^[RH]\.{username}(\.|$)`})))
	return name
}

func TestInitByQuestionsThenCheckThenRun(t *testing.T) {
	r := newRig(t)
	const secret = "p@ss/w#rd 1"
	name, config := r.enrol(secret), filepath.Join(t.TempDir(), "station.toml")
	address, _ := url.Parse(r.broker)
	ask := exec.Command(labtest.Program(t, "station-client"), "init", "--config", config, "--state", r.state)
	ask.Stdin = strings.NewReader(strings.Join([]string{
		address.Host + address.Path, name, secret, "befz", `"` + r.dir + `"`, "",
	}, "\r\n"))
	if out, err := ask.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	labtest.Run(t, "station-client", "init", "--config", config, "--bandwidth", "512kbit")
	if info, err := os.Stat(config); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the settings file: %v, %v", info, err)
	}
	out := labtest.Run(t, "station-client", "check", "--config", config, "--server", r.vhost.Management)
	if !strings.Contains(out, "agrees") {
		t.Errorf("check: %s", out)
	}
	result := labtest.Try(t, "station-client", "check", "--config", config, "--sender", "54511")
	if result.Status != 1 || !strings.Contains(result.Stdout, "FAIL  permission") ||
		!strings.Contains(result.Stdout, "ACCESS_REFUSED") {
		t.Errorf("check under another's name: %+v", result)
	}
	unit := labtest.Run(t, "station-client", "service", "install", "--config", config, "--print")
	if !strings.Contains(unit, config) || strings.Contains(unit, "amqp:") {
		t.Errorf("the unit:\n%s", unit)
	}
	r.awaitLog(labtest.Start(t, "station-client", "run", "--config", config), "ready:")
	r.nothingElse() // so check has published nothing
}

func TestCheckNamesEachFailure(t *testing.T) {
	r := newRig(t)
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", time.Now().Add(-8*time.Hour).UTC().Format(http.TimeFormat))
	}))
	defer slow.Close()
	r.expect(1, says("FAIL  settings", "--centre BEFZ"), "check", "--centre", "福建")
	r.expect(1, says("FAIL  folder", "FAIL  permission", "FAIL  clock", "8h0m", "remedy:"),
		"check", "--watch", filepath.Join(r.dir, "typo"), "--exchange", "X.TYPO", "--server", slow.URL)
	r.expect(1, says("FAIL  TCP"), "check", "--broker", "amqp://a:b@"+lab.Loopback(lab.FreePort()))
	r.expect(1, says("FAIL  TLS"), "check", "--broker", strings.Replace(r.broker, "amqp:", "amqps:", 1))
	r.expect(1, says("FAIL  login"), "check", "--broker", r.broker+"-typo")
}
