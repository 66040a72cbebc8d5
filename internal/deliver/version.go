package deliver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/broker"
)

// indexBucket holds each delivered file's version by its path. Its name is the format of the index.
const indexBucket = "format 1"

// A version says which report a file holds.
type version struct {
	Series     string // the code and the station: only reports of one series replace each other
	Observed   time.Time
	Correction string
	Sent       time.Time
}

func versionOf(r *envelope.Report) version {
	v := version{Series: r.Code + " " + r.Source()}
	v.Observed, _ = envelope.ParseTime(r.OTime)
	v.Sent, _ = envelope.ParseTime(r.SendTime)
	// Corrections and amendments rank by their last letter. A delayed report, RRx, corrects nothing.
	if mark := strings.ToUpper(r.BBB); len(mark) == 3 && !strings.HasPrefix(mark, "RR") {
		v.Correction = mark[2:]
	}
	return v
}

func (v version) olderThan(o version) bool {
	return cmp.Or(v.Observed.Compare(o.Observed), cmp.Compare(v.Correction, o.Correction), v.Sent.Compare(o.Sent)) < 0
}

// An index is the versions of a folder's files, within one transaction.
type index struct {
	files *bbolt.Bucket
	root  *os.Root
	// fresh are the paths of this batch, which are not on the disk yet.
	fresh map[string]bool
}

func openIndex(tx *bbolt.Tx, root *os.Root) (index, error) {
	if name, _ := tx.Cursor().Last(); name != nil && string(name) != indexBucket {
		return index{}, broker.Stop(fmt.Errorf("%s has %s, and this version reads %s: upgrade metctl", tx.DB().Path(), name, indexBucket))
	}
	files, err := tx.CreateBucketIfNotExists([]byte(indexBucket))
	return index{files, root, map[string]bool{}}, err
}

func indexKey(name string) []byte {
	if runtime.GOOS == "windows" {
		name = strings.ToLower(name)
	}
	return []byte(name)
}

// held returns the version of the file at a path, if there is one.
func (x index) held(name string, r *envelope.Report) (v version, exists bool, err error) {
	info, err := x.root.Stat(name)
	if errors.Is(err, fs.ErrNotExist) && !x.fresh[name] {
		return v, false, nil
	}
	if stored := x.files.Get(indexKey(name)); stored != nil {
		return v, true, json.Unmarshal(stored, &v)
	}
	if err != nil || info.Size() != int64(len(r.Body)) {
		return v, true, err // Someone else's file is of no series.
	}
	body, err := x.root.ReadFile(name)
	return v, !bytes.Equal(body, r.Body), err
}

func (x index) note(name string, v version) error {
	stored, err := json.Marshal(v)
	if err != nil {
		return err
	}
	x.fresh[name] = true
	return x.files.Put(indexKey(name), stored)
}

// forget drops the entries of files that are gone, looking at count of them from a path on, and returns the next path.
func (x index) forget(from []byte, count int) (next []byte, err error) {
	var gone [][]byte
	c := x.files.Cursor()
	for next, _ = c.Seek(from); next != nil && count > 0; next, _ = c.Next() {
		if _, err := x.root.Stat(string(next)); errors.Is(err, fs.ErrNotExist) {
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
