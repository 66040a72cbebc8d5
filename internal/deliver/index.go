package deliver

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/metrelay/metrelay/internal/program/boltfile"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	indexFormat = 2
	// filesBucket holds each file's entry by its path. Its name is the index's format, and sorts after all others.
	filesBucket = "format 2"
	// format1Bucket held entries with no checksum, no digest and no observation, and with the series spelt out.
	format1Bucket = "format 1"

	folderBucket = "folder"
	// rebuiltKey holds the time at which the index was last started anew in a folder that was in use.
	rebuiltKey = "rebuilt"
	// changesKey holds the last batch's changes.
	changesKey = "changes"
)

// An index is what is known of a folder's files, within one transaction.
type index struct {
	files, folder *bbolt.Bucket
	// Files that have no entry and are no younger than rebuilt are taken to be deliver's own.
	rebuilt time.Time
}

// openIndex migrates an index of format 1. It starts an empty one as rebuilt if the folder was in use.
func openIndex(tx *bbolt.Tx, inUse bool) (x index, err error) {
	format, err := formatOf(tx)
	if err != nil {
		return x, err
	}
	if x.files, err = tx.CreateBucketIfNotExists([]byte(filesBucket)); err != nil {
		return x, err
	}
	if x.folder, err = tx.CreateBucketIfNotExists([]byte(folderBucket)); err != nil {
		return x, err
	}
	switch {
	case format == 1:
		err = x.migrate(tx)
	case format == 0 && inUse:
		err = put(x.folder, []byte(rebuiltKey), time.Now())
	}
	if err != nil {
		return x, err
	}
	_, err = get(x.folder, []byte(rebuiltKey), &x.rebuilt)
	return x, err
}

// formatOf returns 0 for an empty index.
func formatOf(tx *bbolt.Tx) (format int, err error) {
	name, _ := tx.Cursor().Last()
	if name == nil {
		return 0, nil
	}
	if _, err := fmt.Sscanf(string(name), "format %d", &format); err != nil {
		return 0, fmt.Errorf("%w: it names no format", errDamaged)
	}
	if format > indexFormat {
		const text = "%s has format %d, and this version reads format %d: upgrade metctl"
		return 0, broker.Stop(fmt.Errorf(text, tx.DB().Path(), format, indexFormat))
	}
	return format, nil
}

func (x index) migrate(tx *bbolt.Tx) error {
	err := tx.Bucket([]byte(format1Bucket)).ForEach(func(key, stored []byte) error {
		var e entry
		if err := json.Unmarshal(stored, &e); err != nil {
			return fmt.Errorf("%w: the entry of %q: %w", errDamaged, key, err)
		}
		e.Series = shortDigest(e.Series)
		return put(x.files, bytes.Clone(key), e)
	})
	if err != nil {
		return err
	}
	return tx.DeleteBucket([]byte(format1Bucket))
}

// put stores a value as JSON, after a checksum: bbolt does not notice a changed byte.
func put[T any](bucket *bbolt.Bucket, key []byte, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return bucket.Put(key, slices.Concat(checksum(key, text), text))
}

func get[T any](bucket *bbolt.Bucket, key []byte, value *T) (found bool, err error) {
	stored := bucket.Get(key)
	if stored == nil {
		return false, nil
	}
	if err := checkValue(key, stored); err != nil {
		return false, err
	}
	return true, json.Unmarshal(stored[crc32.Size:], value)
}

func checkValue(key, stored []byte) error {
	if len(stored) < crc32.Size || !bytes.Equal(stored[:crc32.Size], checksum(key, stored[crc32.Size:])) {
		return fmt.Errorf("%w: the checksum of %.200q is wrong", errDamaged, key)
	}
	return nil
}

// checkIndex reads the whole index, so that damage is found before bbolt writes on top of it.
func checkIndex(tx *bbolt.Tx) error {
	format, err := formatOf(tx)
	if err != nil {
		return err
	}
	if err := boltfile.CheckPages(tx); err != nil || format != indexFormat {
		return err
	}
	return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error { return bucket.ForEach(checkValue) })
}

func checksum(key, text []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, text))
}

// indexKey is equal for two paths that name one file.
func indexKey(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToLower(name)
	}
	return name
}

// withPrefix returns the paths that have an entry and start with prefix.
func (x index) withPrefix(prefix string) (names []string) {
	start := []byte(indexKey(prefix))
	c := x.files.Cursor()
	for key, _ := c.Seek(start); bytes.HasPrefix(key, start); key, _ = c.Next() {
		names = append(names, string(key))
	}
	return names
}

// forget drops the entries of files that are gone. It looks at count of them from a path on, and returns the next path.
func (x index) forget(root *os.Root, from []byte, count int) (next []byte, err error) {
	var gone [][]byte
	c := x.files.Cursor()
	for next, _ = c.Seek(from); next != nil && count > 0; next, _ = c.Next() {
		if _, err := root.Stat(string(next)); errors.Is(err, fs.ErrNotExist) {
			gone = append(gone, next)
		}
		count--
	}
	next = bytes.Clone(next)
	for _, name := range gone {
		err = errors.Join(err, x.files.Delete(name))
	}
	return next, err
}
