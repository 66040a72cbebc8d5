//go:build unix

package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"
)

// ConfigPath is where a program's service keeps its settings.
func ConfigPath(program string) string { return "/etc/metrelay/" + program + ".toml" }

// StateDir is where a program's service keeps its data.
func StateDir(program string) string { return "/var/lib/metrelay/" + program }

func unitPath(name string) string { return "/etc/systemd/system/" + name + ".service" }

func hostVerbs() []*cli.Command { return nil }

func installFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Name:  "user",
			Value: Account,
			Usage: "run under this `ACCOUNT`, which is made if it is missing",
		},
		&cli.BoolFlag{Name: "print", Usage: "print the unit and change nothing", DisableDefaultText: true},
	}
}

func install(c *cli.Context, in installation) error {
	account := c.String("user")
	if !plainName.MatchString(account) {
		return fmt.Errorf("--user %q is not an account's name", account)
	}
	unit := Unit(in.Description, in.Program, account, in.Plan)
	if c.Bool("print") {
		_, err := fmt.Fprint(c.App.Writer, unit)
		return err
	}
	if os.Geteuid() != 0 {
		return errors.New("only root may; put sudo in front")
	}
	if _, err := query(c.Context, in.Name); err != nil { // before anything is changed
		return err
	}
	if err := handOver(c.Context, account, in.Plan); err != nil {
		return err
	}
	if err := os.WriteFile(unitPath(in.Name), []byte(unit), 0o644); err != nil {
		return err
	}
	if err := systemctl(c.Context, "daemon-reload"); err != nil {
		return err
	}
	return systemctl(c.Context, "enable", in.Name+".service")
}

// handOver makes the account, and gives it the settings and the state folder.
func handOver(ctx context.Context, account string, plan Plan) error {
	if _, err := user.Lookup(account); err != nil {
		_, err := run(ctx, "useradd", "--system", "--user-group", "--no-create-home", "--shell", "/usr/sbin/nologin",
			account)
		if err != nil {
			return err
		}
	}
	if plan.State != "" {
		err := errors.Join(os.MkdirAll(filepath.Dir(plan.State), 0o755), os.MkdirAll(plan.State, 0o700))
		if err != nil {
			return err
		}
	}
	for _, path := range []string{plan.Config, plan.State} {
		if path == "" {
			continue
		}
		if _, err := run(ctx, "chown", "-R", account, path); err != nil {
			return err
		}
	}
	return nil
}

func uninstall(ctx context.Context, name string) error {
	if err := systemctl(ctx, "disable", "--now", name+".service"); err != nil {
		return err
	}
	err := os.Remove(unitPath(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a package's unit lies elsewhere
		return err
	}
	return systemctl(ctx, "daemon-reload")
}

func start(ctx context.Context, name string) error { return systemctl(ctx, "start", name+".service") }

func stop(ctx context.Context, name string) error { return systemctl(ctx, "stop", name+".service") }

func query(ctx context.Context, name string) (State, error) {
	out, err := run(ctx, "systemctl", "show", "--property=LoadState,ActiveState", name+".service")
	switch {
	case err != nil:
		return "", err
	case strings.Contains(out, "LoadState=not-found"):
		return Absent, nil
	case strings.Contains(out, "ActiveState=active"):
		return Running, nil
	}
	return Stopped, nil
}

func systemctl(ctx context.Context, args ...string) error {
	_, err := run(ctx, "systemctl", args...)
	return err
}

func run(ctx context.Context, program string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", program, args[0], err, bytes.TrimSpace(out))
	}
	return string(out), nil
}
