package deliver

import (
	"errors"
	"fmt"
	"os/exec"

	"golang.org/x/sys/windows"
)

// runWithChildren runs cmd in a job object, all of which is ended when cmd's context ends.
// A child that is started in the instant before cmd joins the job is not part of it.
func runWithChildren(cmd *exec.Cmd) error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return fmt.Errorf("make a job object: %w", err)
	}
	defer func() { _ = windows.CloseHandle(job) }()
	cmd.Cancel = func() error {
		err := cmd.Process.Kill()
		return errors.Join(windows.TerminateJobObject(job, 1), err)
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var joinErr error
	handleErr := cmd.Process.WithHandle(func(process uintptr) {
		joinErr = windows.AssignProcessToJobObject(job, windows.Handle(process))
	})
	// A program that has ended already cannot join, and its result stands.
	if err := cmd.Wait(); err != nil {
		return errors.Join(err, handleErr, joinErr)
	}
	return nil
}
