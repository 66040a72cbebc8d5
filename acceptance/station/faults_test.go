package station_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestAFileIsSentOnceItMayBeRead(t *testing.T) {
	r := newRig(t)
	process := &lab.Process{
		Name: "station-client",
		Path: labtest.Program(t, "station-client"),
		Args: r.args("run", "--watch", r.dir),
		Log:  filepath.Join(t.TempDir(), "log"),
	}
	if os.Geteuid() == 0 { // root would read it anyway
		process.Path, process.Args = "setpriv", append([]string{"--bounding-set=-all", "--inh-caps=-all", process.Path},
			process.Args...)
	}
	f := hourly(0)
	labtest.Must(t, os.WriteFile(r.path(f), f.body, 0))
	labtest.Must(t, process.Start())
	t.Cleanup(process.Kill)
	r.awaitLog(process, "ready:")
	r.awaitStatus("the file to be held", func(s agent.Status) bool { return s.Held == 1 })
	r.awaitStatus("its reason", func(s agent.Status) bool {
		return strings.Contains(s.HeldFiles[0].Reason, "permission denied")
	})
	labtest.Must(t, os.Chmod(r.path(f), 0o600))
	r.arrive(f)
}

// A limit on the size of the agent's files stands in for a full disk.
func TestAFullDiskStopsTakingAndDropsNothing(t *testing.T) {
	r := newRig(t)
	process := r.run()
	var room unix.Rlimit
	labtest.Must(t, unix.Prlimit(process.PID(), unix.RLIMIT_FSIZE, nil, &room))
	labtest.Must(t, unix.Prlimit(process.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 64 << 10, Max: room.Max}, nil))
	files := series(0, 200)
	r.write(files...)
	r.awaitProblem("if its disk is full")
	labtest.Must(t, unix.Prlimit(process.PID(), unix.RLIMIT_FSIZE, &room, nil))
	r.arrive(files...)
	r.nothingElse()
}

// behindTLS puts TLS in front of the rig's broker, with a certificate that is valid for a year from a time, and
// returns that certificate.
func (r *rig) behindTLS(from time.Time) string {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	labtest.Must(r, err)
	template := &x509.Certificate{
		NotBefore:   from,
		NotAfter:    from.AddDate(1, 0, 0),
		IPAddresses: []net.IP{{127, 0, 0, 1}},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	labtest.Must(r, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0",
		&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}})
	labtest.Must(r, err)
	r.Cleanup(func() { listener.Close() })
	plain, _ := url.Parse(r.vhost.AMQP)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", plain.Host); err == nil {
				go func() { _, _ = io.Copy(far, near); far.Close() }()
				go func() { _, _ = io.Copy(near, far); near.Close() }()
			}
		}
	}()
	secure := *plain
	secure.Scheme, secure.Host = "amqps", listener.Addr().String()
	r.broker = secure.String()
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestAClockInThePastDoesNotStopTLS(t *testing.T) {
	r := newRig(t)
	path := r.write(hourly(0))[0]
	expired := r.behindTLS(time.Now().AddDate(-2, 0, 0))
	r.expect(3, says("certificate has expired"), "send", path, "--wait", "1s", "--tls-ca", expired)
	future := r.behindTLS(time.Now().AddDate(20, 0, 0))
	r.expect(3, says("x509"), "send", "--wait", "1s", "--tls-ca", expired)
	r.expect(0, nil, "send", "--tls-ca", future)
	r.arrive(hourly(0))
}
