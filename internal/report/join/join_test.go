package join_test

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/report/join"
)

const size = envelope.MaxBody + 1000

// cut returns the pieces of a file whose GBK name JSON cannot carry as it is.
func cut(t *testing.T, body []byte) (pieces []*envelope.Report) {
	t.Helper()
	file := &envelope.Report{Key: "R.Z9591.NATIONAL.RADA.J.0010.0001.R001", Header: envelope.Header{
		Code: "J.0010.0001.R001", Centre: "BEFZ", FileName: "\xb8\xa3.bin", SendTime: "20270102080000.000",
	}}
	file.SetLarge(size, envelope.Digest(body))
	for number := range file.Pieces() {
		piece, err := file.ReadPiece(bytes.NewReader(body), number)
		labtest.Must(t, err)
		pieces = append(pieces, piece)
	}
	return pieces
}

func only(t *testing.T, folder *join.Folder) join.File {
	t.Helper()
	files, err := folder.List()
	if err != nil || len(files) != 1 {
		t.Fatalf("%d files: %v", len(files), err)
	}
	return files[0]
}

func TestPiecesJoinInAnyOrderWithRepeatsAndRestarts(t *testing.T) {
	body := make([]byte, size) // Its second half compresses.
	_, err := io.ReadFull(sim.NoiseBytes(1), body[:size/2])
	labtest.Must(t, err)
	pieces := cut(t, body)
	for seed := range uint64(4) {
		random, dir, added := rand.New(rand.NewPCG(seed, 0)), filepath.Join(t.TempDir(), "join"), map[int]bool{}
		for len(added) < len(pieces) {
			var some []*envelope.Report
			for range 1 + random.IntN(3) {
				number := random.IntN(len(pieces))
				some, added[number] = append(some, pieces[number]), true
			}
			complete, err := (&join.Folder{Dir: dir}).Add(some)
			if err != nil || (complete != nil) != (len(added) == len(pieces)) {
				t.Fatalf("seed %d: with %d pieces, complete is %v: %v", seed, len(added), complete, err)
			}
		}
		folder := &join.Folder{Dir: dir}
		file := only(t, folder)
		got, _ := os.ReadFile(file.Path)
		if err := folder.Verify(t.Context(), file); err != nil || !bytes.Equal(got, body) || file.Repeat ||
			file.Report.Identity() != pieces[0].Whole().Identity() {
			t.Fatalf("seed %d: %+v: %v", seed, file, err)
		}
		labtest.Must(t, folder.Finish(file))
		_, err := folder.Add(pieces[:1])
		if late := only(t, folder); err != nil || !late.Repeat {
			t.Errorf("seed %d: a late piece is not known as a repeat: %+v, %v", seed, late, err)
		}
	}
}

func TestAWrongDigestLeavesTheFileUnfinished(t *testing.T) {
	folder, pieces := &join.Folder{Dir: t.TempDir()}, cut(t, make([]byte, size))
	_, err := folder.Add(pieces)
	labtest.Must(t, err)
	file := only(t, folder)
	labtest.Must(t, os.WriteFile(file.Path, bytes.Repeat([]byte{1}, size), 0o600))
	if err := folder.Verify(t.Context(), file); !errors.Is(err, join.ErrWrongDigest) || only(t, folder).Have != 0 {
		t.Fatalf("%v, with %d pieces", err, only(t, folder).Have)
	}
	_, err = folder.Add(pieces)
	labtest.Must(t, errors.Join(err, folder.Verify(t.Context(), only(t, folder))))
}

var update = flag.Bool("update", false, "write the sample of the current format")

func TestEachFormatGoesOnAndANewerIsRefused(t *testing.T) {
	pieces := cut(t, make([]byte, size))
	if *update {
		sample := &join.Folder{Dir: "testdata/format-1"}
		_, err := sample.Add(pieces[:1])
		labtest.Must(t, errors.Join(err, os.Truncate(only(t, sample).Path, 0))) // It holds only zeros.
	}
	folder := &join.Folder{Dir: t.TempDir()}
	labtest.Must(t, os.CopyFS(folder.Dir, os.DirFS("testdata/format-1")))
	if complete, err := folder.Add(pieces[1:]); complete == nil || err != nil {
		t.Fatalf("complete is %v: %v", complete, err)
	}
	file := only(t, folder)
	labtest.Must(t, folder.Verify(t.Context(), file))

	labtest.Must(t, os.WriteFile(filepath.Join(folder.Dir, file.ID+".pieces"), []byte(`{"format":2}`), 0o600))
	if _, err := folder.Add(pieces[:1]); err == nil || !strings.Contains(err.Error(), "upgrade this program") {
		t.Errorf("a newer format gave %v", err)
	}
}
