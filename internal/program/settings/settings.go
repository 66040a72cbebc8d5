// Package settings fills a struct from a TOML file, METRELAY_* variables and
// flags; the later wins.
//
// A field's toml tag is its key and its help tag says what it does. The key
// mode in the table [uplink] is also METRELAY_UPLINK_MODE and --uplink-mode.
// What the struct holds beforehand is the default. Lists of tables stand in
// the file alone.
package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/urfave/cli/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Flags returns --config and a flag for each setting in defaults.
func Flags[S any](defaults *S) []cli.Flag {
	flags := []cli.Flag{&cli.StringFlag{
		Name:      "config",
		Usage:     "read settings from this TOML `FILE`",
		EnvVars:   []string{"METRELAY_CONFIG"},
		TakesFile: true,
	}}
	for _, s := range Describe(defaults) {
		if !s.FileOnly {
			flags = append(flags, s.flag())
		}
	}
	return flags
}

// Load reads the file that --config names, then the environment, then the flags.
func Load[S any](c *cli.Context, into *S) error {
	if path := c.String("config"); path != "" {
		if err := ReadFile(path, into); err != nil {
			return err
		}
	}
	return Override(c, into)
}

// Override reads the environment, then the flags.
func Override[S any](c *cli.Context, into *S) error {
	for _, s := range Describe(into) {
		if s.FileOnly {
			continue
		}
		if text := os.Getenv(s.Variable()); text != "" {
			if err := s.set(s.splitVariable(text)); err != nil {
				return fmt.Errorf("%s: %w", s.Variable(), err)
			}
		}
		if c.IsSet(s.Flag()) {
			if err := s.set(s.given(c)); err != nil {
				return fmt.Errorf("--%s: %w", s.Flag(), err)
			}
		}
	}
	return checkControls(reflect.ValueOf(into).Elem(), "")
}

// ReadFile reads a settings file, and refuses keys that into does not have.
// Its errors give a line's number but never its text, which may hold a password.
func ReadFile[S any](path string, into *S) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("read the settings: %w", err)
	}
	// Notepad puts a byte order mark in front, and calls UTF-16 "Unicode".
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	err = toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(into)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		key := strings.Join(unknown.Errors[0].Key(), ".")
		return fmt.Errorf("%s, line %d: unknown setting %q%s", path, line, key, suggest(key, Describe(into)))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return fmt.Errorf("%s, line %d: %s%s", path, line, strings.TrimPrefix(bad.Error(), "toml: "), remedy(bad))
	}
	if err == nil {
		err = cmp.Or(checkUnits(reflect.ValueOf(into).Elem()), checkControls(reflect.ValueOf(into).Elem(), ""))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// checkUnits finds a duration that was written as a bare number, which the TOML library takes for nanoseconds.
func checkUnits(v reflect.Value) error {
	switch {
	case isTable(v.Type()):
		for field, value := range v.Fields() {
			if err := checkUnits(value); err != nil {
				key, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
				return fmt.Errorf("%s %w", key, err)
			}
		}
	case v.Kind() == reflect.Slice:
		for _, member := range v.Seq2() {
			if err := checkUnits(member); err != nil {
				return err
			}
		}
	case v.Type() == reflect.TypeFor[Duration]() && v.Int()%int64(time.Millisecond) != 0:
		return fmt.Errorf(`= %d has no unit: write a duration such as "%[1]ds", "%[1]dm" or "%[1]dd"`, v.Int())
	}
	return nil
}

func remedy(err *toml.DecodeError) string {
	switch {
	case strings.Contains(err.Error(), "UTF-8"):
		return "; save the file as UTF-8"
	case strings.Contains(err.Error(), "escape"):
		return "; " + quotePaths
	}
	return ""
}

func suggest(key string, known []Setting) string {
	flags := make([]cli.Flag, len(known))
	for i, s := range known {
		flags[i] = &cli.StringFlag{Name: s.Key}
	}
	if near := strings.TrimLeft(cli.SuggestFlag(flags, key, true), "-"); near != "" {
		return fmt.Sprintf("; the nearest is %q", near)
	}
	return ""
}
