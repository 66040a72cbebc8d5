package centre_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// enrol returns the settings file of a new account, and the address in it.
func enrol(t *testing.T, config, role, name string, flags ...string) (path, address string) {
	t.Helper()
	dir := t.TempDir()
	labtest.Run(t, "metctl", slices.Concat([]string{"enrol", role, name, "--config", config, "--out", dir}, flags)...)
	t.Cleanup(func() { labtest.Try(t, "metctl", "revoke", name, "--config", config) })
	path = filepath.Join(dir, name+".toml")
	info, err := os.Stat(path)
	labtest.Must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("%s has the mode %s", path, info.Mode())
	}
	text, err := os.ReadFile(path)
	labtest.Must(t, err)
	return path, regexp.MustCompile(`amqps?://[^']*`).FindString(string(text))
}

func TestFalseClaimsGoToQuarantine(t *testing.T) {
	t.Parallel()
	for _, version := range []lab.Version{lab.Current, lab.Debian} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			falseClaims(t, labtest.VhostOn(t, version), labtest.VhostOn(t, version))
		})
	}
}

func falseClaims(t *testing.T, province, national lab.Access) {
	const centre = "TSTB" // Accounts belong to the whole broker.
	nationalConfig := initialise(t, ingest, "", national.Flags()...)
	serve(t, ingest, nationalConfig)
	config, _ := enrol(t, nationalConfig, "province", centre)
	labtest.Run(t, relay, append([]string{"init", "--config", config}, province.Flags()...)...)
	for as, warned := range map[string]bool{centre: false, "BEHZ": true} {
		out := labtest.Run(t, relay, "check", "--config", config, "--centre", as)
		if strings.Contains(out, "account is "+centre) != warned {
			t.Errorf("check as %s said %s", as, out)
		}
	}
	serve(t, relay, config)
	station, gateway := labtest.Unique("s"), labtest.Unique("g")
	_, asStation := enrol(t, config, "station", station)
	_, asGateway := enrol(t, config, "gateway", gateway, "--station", "F1001")
	_, asConsumer := enrol(t, nationalConfig, "consumer", "MICAPS")

	checker, sent := sim.NewChecker(lab.MICAPSQueue), 0
	checker.Watch(t.Context(), asConsumer)
	send := func(address, account string, honest bool, h envelope.Header, bcc ...any) {
		sent++
		r := network().Surface(sent)
		r.Key, r.Sender, r.Station, r.Centre = envelope.RoutingKey(account, "NATIONAL", "SURF",
			r.Code), h.Sender, h.Station, h.Centre
		m := sim.Message(r)
		if honest {
			checker.Expect(r.FileName, r.Body, "", network().Start)
		} else if len(bcc) > 0 {
			m.Headers["BCC"] = bcc
		}
		endpoint, err := sim.Endpoint(address)
		labtest.Must(t, err)
		if err := endpoint.Send(t.Context(), m); len(bcc) == 0 { // Later versions refuse the header themselves.
			labtest.Must(t, err)
		}
	}
	send(asStation, station, false, envelope.Header{Sender: "58848", Station: station, Centre: centre})
	send(asStation, station, false, envelope.Header{Sender: station, Station: "58849", Centre: centre})
	send(asStation, station, false, envelope.Header{Sender: "58850", Station: "58850", Centre: centre},
		"R.58850.NATIONAL.SURF.A.0001.0044.R001")
	send(asGateway, gateway, false, envelope.Header{Sender: gateway, Station: "F2002", Centre: centre})
	send(province.AMQP, "older", false, envelope.Header{Sender: "older", Centre: "BEHZ"})
	send(asStation, station, true, envelope.Header{Sender: station, Station: station, Centre: centre})
	send(asGateway, gateway, true, envelope.Header{Sender: gateway, Station: "F1001", Centre: centre})
	send(province.AMQP, "older", true, envelope.Header{Sender: "RabbitMQ57359", Station: "57359", Centre: centre})

	for file, claims := range map[string][]string{
		config: {`sender "58848"`, `station "58849"`, `station "F2002"`}, nationalConfig: {`centre "BEHZ"`},
	} {
		labtest.Eventually(t, "quarantine to hold "+strings.Join(claims, ", "), func() bool {
			list := labtest.Run(t, "metctl", "quarantine", "list", "--config", file)
			return !slices.ContainsFunc(claims, func(claim string) bool { return !strings.Contains(list, claim) })
		})
	}
	labtest.Must(t, checker.Await(t.Context(), labtest.Patience)) // A false report would count as changed.
}

func TestInitAndCheckSayWhatIsWrong(t *testing.T) {
	t.Parallel()
	v := labtest.Vhost(t)
	fails(t, "metctl topology apply", ingest, append([]string{"check"}, v.Flags()...)...)
	wrong := regexp.MustCompile(`:[^:@]*@`).ReplaceAllString(v.Management, ":wrong@")
	fails(t, "check the user name and password", ingest, "init", "--config", filepath.Join(t.TempDir(), "new.toml"),
		"--broker", v.AMQP, "--management", wrong)
	fails(t, "--centre", relay,
		append([]string{"init", "--config", filepath.Join(t.TempDir(), "new.toml")}, v.Flags()...)...)
	config := initialise(t, relay, "centre = 'BEFZ'", append(v.Flags(), "--uplink-broker", v.AMQP)...)
	fails(t, "set uplink.mode to plain", relay, "check", "--config", config)

	text, err := os.ReadFile(config)
	labtest.Must(t, err)
	labtest.Must(t, os.WriteFile(config, append(text, "# mine"...), 0o600))
	if out := labtest.Run(t, relay, "init", "--config", config); !strings.Contains(out, "in place") {
		t.Errorf("a second init said %s", out)
	}
	if again, _ := os.ReadFile(config); !strings.HasSuffix(string(again), "# mine") {
		t.Error("a second init rewrote the settings")
	}
	out := labtest.Run(t, "metctl", "topology", "plan", "--tier", "province", "--config", config, "--json")
	if !strings.Contains(out, `"changes":[]`) {
		t.Errorf("the plan is %s", out)
	}
}

func TestAListGivesEachStationAnAccount(t *testing.T) {
	t.Parallel()
	v, dir := labtest.Vhost(t), t.TempDir()
	config := initialise(t, relay, "centre = 'BEFZ'", append(v.Flags(), "--uplink-broker", v.AMQP)...)
	list := filepath.Join(dir, "stations.csv")
	labtest.Must(t, os.WriteFile(list, []byte("station,centre,via\nT9001,BEHZ,\nT9002,,\nT9003,,gate\n"), 0o644))
	labtest.Run(t, "metctl", "enrol", "station", "--list", list, "--config", config, "--out", dir,
		"--address", "amqps://mq.example")
	for name, want := range map[string]string{"T9001": "centre = 'BEHZ'", "T9002": "@mq.example/" + v.Vhost()} {
		if text, _ := os.ReadFile(filepath.Join(dir, name+".toml")); !strings.Contains(string(text), want) {
			t.Errorf("the file of %s lacks %s", name, want)
		}
	}
	fails(t, `no account "T9003"`, "metctl", "revoke", "T9001", "T9003", "--config", config)
	labtest.Run(t, "metctl", "revoke", "T9001", "T9002", "--config", config)
}
