package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const fileFormat = 1

// A copyFile is a snapshot on a server's disk. It holds no revision: that is worked out from the bindings, so a file
// that is damaged, or is of another broker, cannot pass as current.
type copyFile struct {
	Format   int       `json:"format"`
	Bindings []binding `json:"bindings"`
}

func readCopy(path, exchange string) (snapshot, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return snapshot{}, err
	}
	var file copyFile
	err = json.Unmarshal(text, &file)
	if err != nil {
		return snapshot{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if file.Format != fileFormat {
		return snapshot{}, fmt.Errorf("%s has format %d, and this version reads format %d",
			path, file.Format, fileFormat)
	}
	for _, b := range file.Bindings {
		err = b.checkFormat(exchange)
		if err != nil {
			return snapshot{}, err
		}
	}
	return newSnapshot(file.Bindings), nil
}

// writeCopy replaces the file in one step.
func writeCopy(path string, s snapshot) error {
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	err = json.NewEncoder(file).Encode(copyFile{Format: fileFormat, Bindings: s.list()})
	err = errors.Join(err, file.Sync(), file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
