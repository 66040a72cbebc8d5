package deliver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/rs/zerolog"
	"go.etcd.io/bbolt"

	"github.com/metrelay/metrelay/consumer"
	"github.com/metrelay/metrelay/envelope"
)

// WorkFolder lies within the target folder, since a rename is atomic only on one file system.
const WorkFolder = ".metrelay"

// A Folder writes each report as a file, which appears whole or not at all.
type Folder struct {
	// Latest keeps only the newest report of each code and station at a path.
	Latest bool

	dir      string
	template template
	log      zerolog.Logger

	mu      sync.Mutex
	swept   []byte // how far the index has been searched for files that are gone
	checked bool   // whether the whole index has been checked, which is done once
}

// NewFolder checks a path template such as {TYPE}/{yyyy}{MM}{dd}/{FileName}, and that the folder can be written.
func NewFolder(dir, pathTemplate string, log zerolog.Logger) (*Folder, error) {
	t, err := parseTemplate(pathTemplate)
	if err != nil {
		return nil, err
	}
	f := &Folder{dir: dir, template: t, log: log}
	_, err = f.Take(context.Background(), nil)
	return f, err
}

// Batch is large so that many files share each wait for the disk.
func (*Folder) Batch() int { return 256 }

// Take returns once the files and their names are synced.
func (f *Folder) Take(_ context.Context, reports []*envelope.Report) (int, error) {
	if err := f.take(asFiles(reports)); err != nil {
		return 0, fmt.Errorf("write to the folder %s: %w", f.dir, err)
	}
	return len(reports), nil
}

func asFiles(reports []*envelope.Report) []consumer.File {
	files := make([]consumer.File, len(reports))
	for i, r := range reports {
		files[i].Report = r
	}
	return files
}

// TakeFile is Take for a large file.
func (f *Folder) TakeFile(_ context.Context, file consumer.File) error {
	if err := f.take([]consumer.File{file}); err != nil {
		return fmt.Errorf("write to the folder %s: %w", f.dir, err)
	}
	return nil
}

// take writes reports, of which only the large have a Path.
func (f *Folder) take(reports []consumer.File) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	root, err := openRoot(f.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	_, err = root.Stat(WorkFolder)
	inUse := err == nil
	if err := root.MkdirAll(stagingFolder, 0o755); err != nil {
		return err
	}
	write := func(db *bbolt.DB) error {
		if !f.checked {
			if err := db.View(checkIndex); err != nil {
				return err
			}
			f.checked = true
		}
		c, err := f.prepare(db, root, inUse, reports)
		if err != nil {
			return err
		}
		return c.apply(root)
	}
	indexPath := filepath.Join(f.dir, WorkFolder, "index")
	err = withIndexFile(indexPath, write)
	if errors.Is(err, errDamaged) {
		f.log.Warn().Msgf("%s: %v; it is rebuilt, and the files that are here now are all kept", indexPath, err)
		return withIndexFile(indexPath, write)
	}
	return err
}

// prepare returns once the reports are durable in the staging folder, and their entries and changes in the index.
func (f *Folder) prepare(db *bbolt.DB, root *os.Root, inUse bool, reports []consumer.File) (c changes, err error) {
	err = db.Update(func(tx *bbolt.Tx) error {
		x, err := openIndex(tx, inUse)
		if err != nil {
			return err
		}
		if err := finishLastBatch(root, x); err != nil {
			return err
		}
		if f.swept, err = x.forget(root, f.swept, 2*len(reports)); err != nil {
			return err
		}
		b := newBatch(root, x)
		for _, r := range reports {
			if err := f.place(b, r); err != nil {
				return err
			}
		}
		if c, err = b.stage(); err != nil {
			return err
		}
		return put(x.folder, []byte(changesKey), c)
	})
	return c, err
}
