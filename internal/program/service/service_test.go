package service_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/service"
)

func TestSystemdAcceptsTheUnit(t *testing.T) {
	for _, readAll := range []bool{true, false} {
		odd := `/srv/观测 "100%" $HOME`
		unit := service.Unit("test", "/bin/true", service.Account,
			service.Plan{Args: []string{"run", odd}, State: odd, ReadAll: readAll})
		if !strings.Contains(unit, `"run" "/srv/观测 \"100%%\" $$HOME"`) {
			t.Errorf("the argument is not quoted:\n%s", unit)
		}
		path := filepath.Join(t.TempDir(), "test.service")
		labtest.Must(t, os.WriteFile(path, []byte(unit), 0o644))
		out, err := exec.Command("systemd-analyze", "verify", path).CombinedOutput()
		if err != nil || strings.Contains(string(out), "test.service") {
			t.Errorf("%v: %s", err, out)
		}
	}
}

func TestReadyThenWatchdog(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notify")
	socket, err := net.ListenPacket("unixgram", path)
	labtest.Must(t, err)
	defer socket.Close()
	labtest.Must(t, socket.SetDeadline(time.Now().Add(labtest.Patience)))
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_USEC", "40000")
	t.Setenv("WATCHDOG_PID", "")
	service.Ready(t.Context(), nil)
	for _, want := range []string{"READY=1", "WATCHDOG=1", "WATCHDOG=1"} {
		got := make([]byte, 100)
		n, _, err := socket.ReadFrom(got)
		if err != nil || string(got[:n]) != want {
			t.Fatalf("got %q, %v; want %s", got[:n], err, want)
		}
	}
}
