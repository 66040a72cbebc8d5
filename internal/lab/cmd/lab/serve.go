package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/lab"
)

// serveCommand is the process that owns a lab between up and down. All that it starts ends with it.
func serveCommand() *cli.Command {
	return &cli.Command{Name: "serve", Hidden: true, Flags: upFlags(), Action: func(c *cli.Context) error {
		err := serve(c)
		if err != nil {
			return json.NewEncoder(os.Stdout).Encode(answer{Error: err.Error()})
		}
		return nil
	}}
}

func serve(c *cli.Context) error {
	options, err := readOptions(c)
	if err != nil {
		return err
	}
	lock, err := openLock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}) != nil {
		return errors.New("a lab is up already: run scripts/lab down first")
	}
	return lab.Run(c.Context, c.Int("nodes"), options, func(l *lab.Lab) error {
		if err := json.NewEncoder(os.Stdout).Encode(answer{Lab: l}); err != nil {
			return err
		}
		<-c.Done()
		return nil
	})
}

// openLock opens the file that the lab of this source tree holds locked. The kernel says who holds a lock,
// so no stale process id can ever be signalled.
func openLock() (*os.File, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(filepath.Dir(self), "lab.lock"), os.O_CREATE|os.O_RDWR, 0o600)
}

func downCommand() *cli.Command {
	return &cli.Command{
		Name:      "down",
		Usage:     "stop all that up started, and discard its data",
		UsageText: "scripts/lab down",
		Action:    down,
	}
}

func down(c *cli.Context) error {
	lock, err := openLock()
	if err != nil {
		return err
	}
	defer lock.Close()
	keeper := func() int {
		holder := syscall.Flock_t{Type: syscall.F_WRLCK, Whence: io.SeekStart}
		err = syscall.FcntlFlock(lock.Fd(), syscall.F_GETLK, &holder)
		return int(holder.Pid)
	}
	pid := keeper()
	if pid <= 0 {
		fmt.Fprintln(c.App.ErrWriter, "no lab is up")
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return err
	}
	if !lab.Poll(time.Minute, func() bool { return keeper() == 0 }) {
		return fmt.Errorf("the lab, process %d, is still up after a minute", pid)
	}
	return err
}
