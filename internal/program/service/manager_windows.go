package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"
	"golang.org/x/sys/windows/svc/mgr"
)

// ConfigPath is where a program's service keeps its settings.
func ConfigPath(program string) string { return StateDir(program) + ".toml" }

// StateDir is where a program's service keeps its data.
func StateDir(program string) string {
	return filepath.Join(os.Getenv("ProgramData"), "metrelay", program)
}

func installFlags() []cli.Flag { return nil }

func withManager(f func(*mgr.Mgr) error) error {
	m, err := mgr.Connect()
	if err != nil {
		return fmt.Errorf(`open the command prompt with "Run as administrator": %w`, err)
	}
	defer func() { _ = m.Disconnect() }()
	return f(m)
}

func withService(name string, f func(*mgr.Service) error) error {
	return withManager(func(m *mgr.Mgr) error {
		s, err := m.OpenService(name)
		if err != nil {
			return err
		}
		defer func() { _ = s.Close() }()
		return f(s)
	})
}

func install(_ *cli.Context, in installation) error {
	line := append([]string{in.Program}, hostArgs(in)...)
	err := withManager(func(m *mgr.Mgr) error {
		s, err := m.CreateService(in.Name, in.Program, mgr.Config{DisplayName: in.Name, Description: in.Description},
			line[1:]...)
		if err == nil {
			return s.Close()
		}
		return err
	})
	if err != nil && !errors.Is(err, windows.ERROR_SERVICE_EXISTS) {
		return err
	}
	err = withService(in.Name, func(s *mgr.Service) error {
		// An account that was set by hand, to reach a share, stays as it is.
		const same = windows.SERVICE_NO_CHANGE
		command := windows.StringToUTF16Ptr(windows.ComposeCommandLine(line))
		err := windows.ChangeServiceConfig(s.Handle, same, mgr.StartAutomatic, same, command, nil, nil, nil,
			nil, nil, nil)
		// The last action serves for every later failure too.
		restart := []mgr.RecoveryAction{{Type: mgr.ServiceRestart, Delay: 5 * time.Second}}
		return errors.Join(err, s.SetRecoveryActions(restart, 24*60*60))
	})
	if err != nil {
		return err
	}
	_ = eventlog.Remove(in.Name) // it is there after an earlier install
	return eventlog.InstallAsEventCreate(in.Name, eventlog.Error|eventlog.Info)
}

func uninstall(ctx context.Context, name string) error {
	if err := stop(ctx, name); err != nil {
		return err
	}
	return errors.Join(withService(name, (*mgr.Service).Delete), eventlog.Remove(name))
}

func start(ctx context.Context, name string) error {
	return withService(name, func(s *mgr.Service) error {
		if err := s.Start(); err != nil && !errors.Is(err, windows.ERROR_SERVICE_ALREADY_RUNNING) {
			return err
		}
		time.Sleep(2 * time.Second) // bad settings stop it within this time
		if state, err := settle(ctx, s); err != nil || state == svc.Running {
			return err
		}
		return errors.New("it stopped again; Event Viewer has the reason, under Windows Logs, Application")
	})
}

func stop(ctx context.Context, name string) error {
	return withService(name, func(s *mgr.Service) error {
		state, err := settle(ctx, s)
		if err == nil && state != svc.Stopped {
			_, err = s.Control(svc.Stop)
		}
		for err == nil && state != svc.Stopped {
			state, err = settle(ctx, s)
		}
		return err
	})
}

// settle waits until the service is neither starting nor stopping.
func settle(ctx context.Context, s *mgr.Service) (svc.State, error) {
	for ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
		status, err := s.Query()
		if err != nil || (status.State != svc.StartPending && status.State != svc.StopPending) {
			return status.State, err
		}
	}
	return 0, ctx.Err()
}

func query(ctx context.Context, name string) (State, error) {
	state := Stopped
	err := withService(name, func(s *mgr.Service) error {
		now, err := settle(ctx, s)
		if now == svc.Running {
			state = Running
		}
		return err
	})
	if errors.Is(err, windows.ERROR_SERVICE_DOES_NOT_EXIST) {
		return Absent, nil
	}
	return state, err
}
