//go:build unix

package deliver

import (
	"os/exec"
	"syscall"
)

// runWithChildren runs cmd in a process group of its own, all of which is killed when cmd's context ends.
func runWithChildren(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}
