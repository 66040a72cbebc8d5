package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/program/service"
	"github.com/metrelay/metrelay/internal/program/settings"
)

// home returns the default settings file and state folder: the service's, but for an ordinary Linux user on a
// machine that has none.
func home() (config, state string) {
	config, state = service.ConfigPath(program), service.StateDir(program)
	own, err := os.UserConfigDir()
	if runtime.GOOS == "windows" || os.Geteuid() == 0 || err != nil || exists(config) {
		return config, state
	}
	state = filepath.Join(own, "metrelay", program)
	return state + ".toml", state
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func configPath(c *cli.Context) string {
	if path := c.String("config"); path != "" {
		return path
	}
	path, _ := home()
	return path
}

func defaults() agent.Settings {
	_, state := home()
	return agent.Defaults(state)
}

func flags(own ...cli.Flag) []cli.Flag { return append(own, settings.Flags(new(defaults()))...) }

// load reads the settings. Only a file that --config names must exist.
func load(c *cli.Context) (agent.Settings, error) {
	s := defaults()
	if path := configPath(c); c.String("config") != "" || exists(path) {
		if err := settings.ReadFile(path, &s); errors.Is(err, fs.ErrPermission) {
			return s, fmt.Errorf("%w; run this as root or an administrator", err)
		} else if err != nil {
			return s, err
		}
	}
	if err := settings.Override(c, &s); err != nil {
		return s, err
	}
	err := s.Normalise()
	return s, err
}

// withSettings makes a verb's action.
func withSettings(action func(*cli.Context, agent.Settings) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if c.Command.ArgsUsage == "" && c.Args().Present() {
			return fmt.Errorf("%s takes only flags, not %q; put quotes around a path with spaces",
				c.Command.Name, c.Args().First())
		}
		s, err := load(c)
		if err != nil {
			return err
		}
		return action(c, s)
	}
}
