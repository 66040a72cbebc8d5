//go:build wine

package station_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// processPrng is the one function that Go needs and Wine 8 lacks.
const processPrng = `#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, size); }
`

func TestUnderWine(t *testing.T) {
	r := newRig(t)
	work := t.TempDir()
	prefix := filepath.Join(work, "prefix")
	drive := filepath.Join(prefix, "drive_c")
	env := append(os.Environ(), "WINEPREFIX="+prefix, "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree,mshtml=",
		"LC_ALL=C.UTF-8", "GOOS=windows", "GOARCH=amd64")
	// Wine's own servers inherit a command's output, so a pipe would never close.
	try := func(program string, args ...string) (string, error) {
		out, err := os.CreateTemp(work, "out")
		labtest.Must(t, err)
		defer out.Close()
		cmd := exec.Command(program, args...)
		cmd.Env, cmd.Stdout, cmd.Stderr = env, out, out
		err = cmd.Run()
		text, _ := os.ReadFile(out.Name())
		return string(text), err
	}
	run := func(program string, args ...string) string {
		t.Helper()
		out, err := try(program, args...)
		if err != nil {
			t.Fatalf("%s %v: %v\n%s", program, args[:min(3, len(args))], err, out)
		}
		return out
	}
	labtest.Must(t, os.Mkdir(prefix, 0o700))
	// this prefix's server alone
	t.Cleanup(func() { _, _ = try("wineserver", "--kill"); _, _ = try("wineserver", "--wait") })
	run("wine", "wineboot", "--init")
	run("wineserver", "--wait") // the first boot leaves two service managers running
	run("wineserver", "--persistent")
	source, exe := filepath.Join(work, "prng.c"), filepath.Join(drive, "metrelay tools", "station-client.exe")
	labtest.Must(t, os.WriteFile(source, []byte(processPrng), 0o600))
	run("x86_64-w64-mingw32-gcc", "-shared", "-o", filepath.Join(drive, "windows/system32/bcryptprimitives.dll"),
		source, "-ladvapi32")
	run("go", "build", "-buildvcs=false", "-o", exe, "../../station-client")
	client := func(args ...string) string {
		t.Helper()
		return run("wine", append([]string{exe}, args...)...)
	}
	is := func(state string) {
		t.Helper()
		if out, _ := try("wine", exe, "service", "status"); !strings.Contains(out, ": "+state) {
			t.Fatalf("the service should be %s: %s", state, out)
		}
	}

	r.dir = filepath.Join(drive, "ISOS 数据")
	labtest.Must(t, os.Mkdir(r.dir, 0o700))
	client("init", "--broker", r.broker, "--sender", "58847", "--centre", "BEFZ", "--watch", `C:\ISOS 数据`,
		"--scan", "1h") // Events alone must find the files.
	t.Log(client("check"))
	client("service", "install")
	client("service", "install") // as an upgrade does
	is("stopped")
	client("service", "start")
	is("running")
	for i := range 2 {
		r.write(hourly(i).in("202603"))
		r.arrive(hourly(i))
	}
	r.write(hourly(5).in("2026/03"))
	r.arrive(hourly(5))
	run("wine", "cmd", "/c", "ren", `C:\ISOS 数据\2026`, "archive")
	r.arrive(hourly(5))
	client("resend", hourly(0).name)
	r.arrive(hourly(0))
	t.Log(client("status"))
	client("service", "stop")
	is("stopped")
	client("send", `C:\ISOS 数据\202603\*.BIN`)
	r.arrive(series(0, 2)...)
	client("service", "start")
	r.write(hourly(2))
	r.arrive(hourly(2))
	client("service", "uninstall")
	is("not installed")
}
