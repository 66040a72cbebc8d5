package settings

import (
	"fmt"
	"reflect"
	"strings"
	"unicode"
)

const quotePaths = `write a Windows path in single quotes, as in 'D:\ISOS'`

// A CommandLine is a program's path and its arguments, which may be any text.
type CommandLine []string

// checkControls refuses a control character in any text of a setting. In double quotes TOML reads the \b of
// "D:\backup" as a backspace. The error does not quote the text, which may be a password.
func checkControls(v reflect.Value, key string) error {
	switch {
	case isTable(v.Type()):
		for field, value := range v.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
			if err := checkControls(value, strings.Trim(key+"."+name, ".")); err != nil {
				return err
			}
		}
	case v.Type() == reflect.TypeFor[CommandLine]() && v.Len() > 0:
		return checkControls(v.Index(0), key)
	case v.Kind() == reflect.Slice:
		for _, member := range v.Seq2() {
			if err := checkControls(member, key); err != nil {
				return err
			}
		}
	case v.Kind() == reflect.String && !isPEM(v.String()):
		for _, c := range v.String() {
			if unicode.IsControl(c) {
				return fmt.Errorf("%s holds the control character %q; %s", key, c, quotePaths)
			}
		}
	}
	return nil
}
