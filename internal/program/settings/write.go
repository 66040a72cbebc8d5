package settings

import (
	"errors"
	"fmt"
	"os"

	"github.com/pelletier/go-toml/v2"
)

// WriteFile writes a settings file that only its owner reads, under a heading of comment lines.
// A file that exists keeps its owner, which may be a service's account.
func WriteFile[S any](path, heading string, s S) error {
	text, err := toml.Marshal(s)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return fmt.Errorf("write the settings: %w", err)
	}
	if err = protectFile(file); err == nil {
		_, err = fmt.Fprintf(file, "%s\n\n%s", heading, text)
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("write the settings: %w", err)
	}
	return nil
}
