package settings

import (
	"encoding"
	"fmt"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

// A Setting is one field of a settings struct.
type Setting struct {
	Key      string // as in the file, with its table: uplink.mode
	Help     string
	Default  string // "" for a zero value
	FileOnly bool   // it belongs to a list of tables
	value    reflect.Value
}

// Describe lists the settings in a struct.
func Describe[S any](s *S) []Setting {
	return describe(reflect.ValueOf(s).Elem(), "", false)
}

func describe(table reflect.Value, prefix string, fileOnly bool) []Setting {
	var list []Setting
	for field, value := range table.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
		switch {
		case field.Anonymous && key == "":
			list = append(list, describe(value, prefix, fileOnly)...)
		case key == "" || key == "-":
		case isTable(field.Type):
			list = append(list, describe(value, prefix+key+".", fileOnly)...)
		case field.Type.Kind() == reflect.Slice && isTable(field.Type.Elem()):
			list = append(list, describe(reflect.New(field.Type.Elem()).Elem(), prefix+key+".", true)...)
		default:
			s := Setting{Key: prefix + key, Help: field.Tag.Get("help"), value: value}
			s.FileOnly = fileOnly || value.Kind() == reflect.Map
			if !value.IsZero() {
				s.Default = fmt.Sprint(reflect.Indirect(value))
			}
			list = append(list, s)
		}
	}
	return list
}

func isText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func isTable(t reflect.Type) bool { return t.Kind() == reflect.Struct && !isText(t) }

func (s Setting) isList() bool { return s.value.Kind() == reflect.Slice && !isText(s.value.Type()) }

// Flag returns the name of the setting's flag.
func (s Setting) Flag() string { return strings.NewReplacer(".", "-", "_", "-").Replace(s.Key) }

// Variable returns the name of the setting's environment variable.
func (s Setting) Variable() string {
	return "METRELAY_" + strings.ToUpper(strings.ReplaceAll(s.Key, ".", "_"))
}

// flag leaves values as text, since the flag package would echo a bad one, password and all.
func (s Setting) flag() cli.Flag {
	switch {
	case s.value.Kind() == reflect.Bool:
		return &cli.BoolFlag{Name: s.Flag(), Usage: s.Help, Value: s.value.Bool(), DisableDefaultText: !s.value.Bool()}
	case s.isList():
		return &cli.StringSliceFlag{Name: s.Flag(), Usage: s.Help, DefaultText: s.Default}
	default:
		return &cli.StringFlag{Name: s.Flag(), Usage: s.Help, DefaultText: s.Default}
	}
}

func (s Setting) given(c *cli.Context) []string {
	if s.isList() {
		return c.StringSlice(s.Flag())
	}
	return []string{c.String(s.Flag())}
}

// splitVariable reads a list as PATH is read.
func (s Setting) splitVariable(text string) []string {
	if s.isList() {
		return filepath.SplitList(text)
	}
	return []string{text}
}

func (s Setting) set(texts []string) error {
	if !s.isList() {
		return parse(s.value, texts[0])
	}
	s.value.Set(reflect.MakeSlice(s.value.Type(), len(texts), len(texts)))
	for i, text := range texts {
		if err := parse(s.value.Index(i), text); err != nil {
			return err
		}
	}
	return nil
}

func parse(into reflect.Value, text string) error {
	if u, ok := reflect.TypeAssert[encoding.TextUnmarshaler](into.Addr()); ok {
		return u.UnmarshalText([]byte(text))
	}
	switch kind := into.Kind(); {
	case kind == reflect.String:
		into.SetString(text)
	case kind == reflect.Bool:
		b, err := strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		into.SetBool(b)
	case into.CanInt():
		n, err := strconv.ParseInt(text, 10, into.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
		into.SetInt(n)
	default:
		return fmt.Errorf("a %s can be set in the file only", into.Type())
	}
	return nil
}
