package centre_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

func TestTLSFromEndToEndThroughHAProxy(t *testing.T) {
	t.Parallel()
	pki, err := lab.NewTLS(t.TempDir())
	labtest.Must(t, err)
	stranger, err := lab.NewTLS(t.TempDir())
	labtest.Must(t, err)
	broker := labtest.Cluster(t, lab.ClusterOptions{Config: pki.Config()})
	proxy, err := pki.StartHAProxy(broker.Access)
	labtest.Must(t, err)
	t.Cleanup(proxy.Kill)
	plainProvince, err := broker.NewVhost("province")
	labtest.Must(t, err)
	province, national := pki.Access(plainProvince, "localhost"), pki.Access(broker.Access, "localhost")
	trust := []string{"--tls-ca", pki.CA}
	identity := []string{"--tls-cert", pki.ClientCert, "--tls-key", pki.ClientKey}

	nationalConfig := initialise(t, ingest, "", slices.Concat(national.Flags(), trust, identity)...)
	labtest.Run(t, ingest, "check", "--config", nationalConfig)
	check := []string{"check", "--config", nationalConfig}
	wrongName := pki.Access(broker.Access, "127.0.0.1")
	fails(t, "cannot validate certificate for 127.0.0.1", ingest, append(check, "--broker", wrongName.AMQP)...)
	fails(t, "cannot validate certificate for 127.0.0.1", ingest,
		append(check, "--management", wrongName.Management)...)
	fails(t, "unknown authority", ingest, append(check, "--tls-ca", stranger.CA)...)
	fails(t, "tls:", ingest, append(check, "--tls-cert", stranger.ClientCert, "--tls-key", stranger.ClientKey)...)
	fails(t, "certificate required", ingest, slices.Concat([]string{"check"}, national.Flags(), trust)...)

	listen := lab.Loopback(lab.FreePort())
	serve(t, ingest, nationalConfig, "--http-listen", listen, "--http-cert", pki.ServerCert,
		"--http-key", pki.ServerKey, "--http-client-ca", pki.CA)
	status := []string{
		"status",
		"--json",
		"--server",
		"https://" + strings.Replace(listen, "127.0.0.1", "localhost", 1),
	}
	fails(t, "unknown authority", "metctl", status...)
	fails(t, "certificate required", "metctl", slices.Concat(status, trust)...)
	fails(t, "cannot validate certificate for 127.0.0.1", "metctl",
		slices.Concat(status, trust, identity, []string{"--server", "https://" + listen})...)
	result := labtest.Try(t, "metctl", slices.Concat(status, trust, identity)...)
	if !strings.Contains(result.Stdout, "national") {
		t.Errorf("status over HTTPS: %+v", result)
	}

	config, _ := enrol(t, nationalConfig, "province", lab.Centre) // It carries the authority.
	uplinkIdentity := []string{"--uplink-tls-cert", pki.ClientCert, "--uplink-tls-key", pki.ClientKey}
	labtest.Run(t, relay, slices.Concat([]string{"init", "--config", config}, province.Flags(), trust, identity,
		uplinkIdentity)...)
	serve(t, relay, config)

	checker := sim.NewChecker(lab.MICAPSQueue)
	checker.Watch(t.Context(), broker.AMQP)
	r := sim.NewStation(1, 0).Report(network().Start)
	checker.Expect(r.FileName, r.Body, "", network().Start)
	file := filepath.Join(t.TempDir(), r.FileName)
	labtest.Must(t, os.WriteFile(file, r.Body, 0o644))
	station, _ := enrol(t, config, "station", r.Station)
	labtest.Run(t, "station-client",
		slices.Concat([]string{"send", "--config", station, "--state", t.TempDir()}, identity, []string{file})...)
	labtest.Must(t, checker.Await(t.Context(), labtest.Patience))
	if strings.Contains(proxy.Output(), "DOWN") {
		t.Errorf("the health check fails over TLS: %s", proxy.Tail())
	}
}
