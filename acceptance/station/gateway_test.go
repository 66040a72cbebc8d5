package station_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// startFTP serves the rig's folder with vsftpd, and returns its URL.
func (r *rig) startFTP() string {
	server, err := lab.StartFTP(r.TempDir(), r.dir, false)
	labtest.Must(r, err)
	r.Cleanup(server.Kill)
	return server.URL
}

func TestAGatewaySendsUploadsOnlyWhenWhole(t *testing.T) {
	r := newRig(t)
	r.run("--sender", "GATEWAY-1", "--settle", "100ms")
	server := r.startFTP()
	curl := func(name string, args ...string) *exec.Cmd {
		return exec.Command("curl",
			append([]string{"-sS", "--noproxy", "*", "--ftp-create-dirs", server + name}, args...)...)
	}
	upload := func(f file, args ...string) {
		t.Helper()
		source := filepath.Join(t.TempDir(), "source")
		labtest.Must(t, os.WriteFile(source, f.body, 0o600))
		if out, err := curl(f.name, append(args, "-T", source)...).CombinedOutput(); err != nil {
			t.Fatalf("curl: %v: %s", err, out)
		}
	}
	// breakOff kills the client once a part of the file has reached the server.
	breakOff := func(f file) {
		t.Helper()
		client := curl(f.name, "-T", "-")
		in, err := client.StdinPipe()
		labtest.Must(t, err)
		labtest.Must(t, client.Start())
		go in.Write(f.body[:len(f.body)-10]) //nolint:errcheck // the client is killed meanwhile
		labtest.Eventually(t, "a part of the upload", func() bool {
			info, err := os.Stat(r.path(f))
			return err == nil && info.Size() > 0
		})
		labtest.Must(t, client.Process.Kill())
		_ = client.Wait()
		r.awaitStatus("the broken upload to be held", func(s agent.Status) bool { return s.Held == 1 })
		r.nothingElse()
	}
	text := func(id string) file {
		return file{
			id + "/Z_SURF_I_" + id + "_20260301060000_O_AWS_FTM.txt",
			append(noise("", 200_000).body, "\r\nNNNN"...),
		}
	}

	for id, mend := range map[string][]string{"58846": {}, "F1234": {"--continue-at", "-"}} {
		f := text(id)
		breakOff(f)
		upload(f, mend...)
		got := r.arrive(f)[filepath.Base(f.name)]
		if got.Station != id || got.Sender != "GATEWAY-1" || envelope.KeySender(got.Key) != "GATEWAY-1" {
			t.Errorf("came as %s %+v", got.Key, got.Header)
		}
	}
	renamed := hourly(0)
	upload(file{"upload.tmp", renamed.body}, "-Q", "-RNFR upload.tmp", "-Q", "-RNTO "+renamed.name)
	r.arrive(renamed)
	upload(renamed)
	r.nothingElse()
}
