package labtest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/metrelay/metrelay/internal/lab"
)

//nolint:gochecknoglobals // Each program is built once for all tests of a package.
var programs = map[string]func() (string, error){
	"station-client":   built("station-client"),
	"provincial-relay": built("provincial-relay"),
	"national-ingest":  built("national-ingest"),
	"metctl":           built("metctl"),
}

func built(name string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		if dir := os.Getenv("LAB_BIN"); dir != "" {
			return filepath.Join(dir, name), nil
		}
		dir, err := scratch()
		if err != nil {
			return "", err
		}
		return filepath.Join(dir, name), lab.Build(context.Background(), dir, name)
	})
}

// Program is the path of one of the four programs, built from this source tree.
func Program(t testing.TB, name string) string {
	t.Helper()
	build, known := programs[name]
	if !known {
		t.Fatalf("%q is not one of metrelay's programs", name)
	}
	path, err := build()
	Must(t, err)
	return path
}

// Start runs a program until the test ends. If the test fails, the end of its output is logged.
func Start(t testing.TB, name string, args ...string) *lab.Process {
	t.Helper()
	p := &lab.Process{Name: name, Path: Program(t, name), Args: args, Log: filepath.Join(t.TempDir(), name+".log")}
	Must(t, p.Start())
	t.Cleanup(func() {
		p.Kill()
		showOnFailure(t, p)
	})
	return p
}

// Result is how a program ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Try runs a program to its end, whatever its exit status.
func Try(t testing.TB, name string, args ...string) Result {
	t.Helper()
	path := Program(t, name)
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); ctx.Err() != nil || err != nil && !exited {
		t.Fatalf("%s did not run to its end: %v\n%s", name, err, stderr.String())
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// Run runs a program that must succeed, and returns its standard output.
func Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	r := Try(t, name, args...)
	if r.Status != 0 {
		t.Fatalf("%s exited with status %d:\n%s%s", name, r.Status, r.Stdout, r.Stderr)
	}
	return r.Stdout
}
