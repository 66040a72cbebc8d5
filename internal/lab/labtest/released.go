package labtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/metrelay/metrelay/internal/lab"
)

// releasedCommit is the release from which an upgrade is tested.
const releasedCommit = "04b3162"

// Released builds programs of the last release from the repository's history.
func Released(t testing.TB, names ...string) lab.Programs {
	t.Helper()
	dir := t.TempDir()
	run := func(in string, command ...string) error {
		cmd := exec.CommandContext(context.Background(), command[0], command[1:]...)
		cmd.Dir, cmd.Stderr = in, os.Stderr
		return cmd.Run()
	}
	archive := filepath.Join(dir, "source.tar")
	err := run(".", "sh", "-c", `cd "$(git rev-parse --show-toplevel)" && git archive -o "$0" "$1"`, archive,
		releasedCommit)
	if err != nil {
		SkipOutsideCI(t, "the history with the released commit is missing: "+err.Error())
	}
	Must(t, run(dir, "tar", "-xf", archive))
	// With -trimpath the build's cache serves again, though the folder is new each time.
	build := []string{"go", "build", "-trimpath", "-buildvcs=false", "-o", "bin/"}
	for _, name := range names {
		build = append(build, "./"+name)
	}
	Must(t, run(dir, build...))
	return func(name string) string { return filepath.Join(dir, "bin", name) }
}
