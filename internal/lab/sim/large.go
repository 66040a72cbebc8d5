package sim

import (
	"context"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"os"

	"github.com/metrelay/metrelay/internal/program/disk"
)

// NoiseBytes gives bytes that do not compress, without end.
func NoiseBytes(seed uint64) io.Reader {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	return rand.NewChaCha8(key)
}

// RadarBytes gives, without end, what an uncompressed radar volume is like: rays of one byte for each gate. About a
// third of the gates have an echo, which varies smoothly but for some noise. The rest are 0.
func RadarBytes(seed uint64) io.Reader { return &radar{random: rand.New(rand.NewPCG(seed, 0))} }

type radar struct {
	random *rand.Rand
	gate   int
}

func (r *radar) Read(p []byte) (int, error) {
	const gates = 1840
	for i := range p {
		along, around := float64(r.gate%gates), float64(r.gate/gates)
		echo := math.Sin(along/90+around/23) + math.Sin(along/37-around/61)
		if p[i] = 0; echo > 0.4 {
			p[i] = byte(60 + 45*echo + 3*r.random.NormFloat64())
		}
		r.gate++
	}
	return len(p), nil
}

// WriteLarge writes so many bytes of from to a new file, and returns their SHA-256.
func WriteLarge(path string, from io.Reader, size int64) (digest string, _ error) {
	file, err := os.Create(path)
	if err != nil {
		return "", err
	}
	if err := disk.Copy(context.Background(), file, io.LimitReader(from, size)); err != nil {
		return "", err
	}
	return disk.DigestFile(context.Background(), path)
}
