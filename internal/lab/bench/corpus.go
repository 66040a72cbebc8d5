package bench

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/metrelay/metrelay/internal/lab/sim"
)

// readCorpus returns the reports of surface-2400.bufr, and those of every file under files/, with no body twice.
func readCorpus(dir string) (stations, mix [][]byte, err error) {
	file, err := os.ReadFile(filepath.Join(dir, "surface-2400.bufr"))
	if err != nil {
		return nil, nil, fmt.Errorf("read the corpus: %w", err)
	}
	err = filepath.WalkDir(filepath.Join(dir, "files"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.ReadFile(path)
		mix = append(mix, split(file)...)
		return err
	})
	return distinct(split(file)), distinct(mix), err
}

// split cuts a file of bare BUFR messages into one report each, as their stations sent them. Other files stay whole.
func split(file []byte) (reports [][]byte) {
	for rest := file; bytes.HasPrefix(rest, []byte("BUFR")) && len(rest) > 8; {
		length := min(max(int(rest[4])<<16|int(rest[5])<<8|int(rest[6]), 8), len(rest))
		reports, rest = append(reports, rest[:length]), rest[length:]
		rest = rest[max(bytes.Index(rest, []byte("BUFR")), 0):]
	}
	if reports == nil {
		return [][]byte{file}
	}
	return reports
}

func distinct(bodies [][]byte) [][]byte {
	slices.SortFunc(bodies, bytes.Compare)
	return slices.CompactFunc(bodies, bytes.Equal)
}

// carrying sends each body once, in an order that follows from the seed.
func carrying(bodies [][]byte) backlog {
	return func(seed uint64) (sim.Source, int) {
		shuffled := slices.Clone(bodies)
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(shuffled), func(i, j int) {
			shuffled[i], shuffled[j] = shuffled[j], shuffled[i]
		})
		return past(seed, len(bodies)).Carrying(shuffled), len(bodies)
	}
}
