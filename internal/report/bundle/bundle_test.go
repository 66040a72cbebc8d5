package bundle

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// odd returns valid reports whose headers and bodies take every path through the columns.
func odd(seed uint64, count int) []*envelope.Report {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	reports := make([]*envelope.Report, count)
	for i := range reports {
		station, otime := pick("", "58847", "a", "aaa", "b20", "20270"), pick("", "20270102080000",
			"2027-01-02 08:00:00")
		r := &envelope.Report{
			Header: envelope.Header{
				Ver:      "3",
				Station:  station,
				Sender:   pick(station, "gateway", station+station),
				Centre:   "BEFZ",
				OTime:    otime,
				Code:     pick("A.0001.0044.R001", "Z.9.9.R"),
				FileName: pick("Z_"+station+"_"+otime, otime+station+"x", "观测\xff"),
				UUID: pick(fmt.Sprintf("%08x-0000-7000-8000-%012x", random.Uint32(), random.Uint32()),
					"ABCDEF00-0000-7000-8000-000000000000"),
				SendTime: pick("20270102080000.001", "20261231235959.999", "2027-01-02 08:00:00", "00010101000000.000"),
				Resend:   pick("", "99999999999999.999", "10000000000000.000", "soon"),
			},
			Body: slices.Repeat([]byte{byte(random.Uint32()), 0xff, byte(i)}, 1+random.IntN(3)*40),
		}
		r.Key, r.SHA256 = "R."+pick(r.Sender+".L.C."+r.Code, "other"), envelope.Digest(r.Body)
		if random.IntN(4) == 0 {
			r.Extra = amqp.Table{"all": []any{
				"text",
				[]byte{1},
				time.Unix(5, 0),
				amqp.Table{"in": nil},
				true, int8(-1), uint8(2), int16(-3), uint16(4),
				int32(-5), uint32(6), int64(-7), float32(0.5), 0.25,
				amqp.Decimal{Scale: 1, Value: 9},
			}}
		}
		if random.IntN(4) == 0 {
			r.Properties = &envelope.Properties{
				ContentType: "text/plain",
				AppID:       "isos",
				Priority:    2,
				Timestamp:   []time.Time{{}, time.Unix(9, 0)}[i%2],
			}
		}
		reports[i] = r
	}
	return reports
}

func surface(count int) []*envelope.Report {
	network := sim.Network{Seed: 3, Stations: count, Start: time.Now(), Step: time.Hour}
	reports := make([]*envelope.Report, count)
	for i := range reports {
		reports[i] = network.Surface(i)
	}
	return reports
}

func TestReportsComeBackUnchanged(t *testing.T) {
	cases := [][]*envelope.Report{surface(200), append(surface(20), odd(0, 20)...)}
	for seed := range uint64(100) {
		cases = append(cases, odd(seed, 1+int(seed)))
	}
	for i, reports := range cases {
		for _, packing := range []Packing{ForLink, ForStorage} {
			got, err := Unpack(Pack("BEFZ", reports, packing))
			if err != nil || !reflect.DeepEqual(got, Bundle{"BEFZ", reports}) {
				t.Fatalf("case %d, packing %d came back changed: %v", i, packing, err)
			}
		}
		got, lengths, err := Headers(Pack("", reports, HeadersOnly))
		last := len(reports) - 1
		if err != nil || got.Reports[last].Header != reports[last].Header || lengths[last] != len(reports[last].Body) {
			t.Fatalf("case %d: its headers came back changed: %v", i, err)
		}
	}
}

func TestWhatSplitGivesUnpacks(t *testing.T) {
	reports := append(surface(4000), odd(1, 4000)...)
	reports[2500].Body = make([]byte, envelope.MaxBody)
	count := 0
	for part := range Split(reports) {
		got, err := Unpack(Pack("BEFZ", part, ForLink))
		if err != nil {
			t.Fatal(err)
		}
		count += len(got.Reports)
	}
	if count != len(reports) {
		t.Errorf("%d of %d reports", count, len(reports))
	}
}

// resealed gives changed bytes a right checksum, so that the checks behind it are reached.
func resealed(b []byte) []byte {
	b = slices.Clone(b[:max(len(b)-4, 0)])
	return binary.BigEndian.AppendUint32(b, checksum(b))
}

func TestDamageIsNamed(t *testing.T) {
	good := Pack("BEFZ", surface(10), ForLink)
	changed := func(at int, to byte) []byte {
		b := slices.Clone(good)
		b[at] = to
		return b
	}
	large := surface(2)
	large[0].Body = make([]byte, MaxSize)
	one := surface(1)
	_, small := packBodies(one, ForLink)
	packed := Pack("BEFZ", one, ForLink)
	bomb := slices.Concat(packed[:len(packed)-4-len(small)], compress(make([]byte, 64<<20), ForStorage),
		make([]byte, 4))
	wrong := surface(1)
	wrong[0].SHA256 = envelope.Digest(nil)

	for cause, damaged := range map[string][]byte{
		"not a bundle":         []byte("BUFR and so on"),
		"has format 2":         changed(3, 2),
		"checksum is wrong":    changed(len(good)/2, ^good[len(good)/2]),
		"its bodies":           resealed(good[:len(good)-20]),
		"past its limit of 1":  Pack("BEFZ", large, ForLink),
		"past their limit":     resealed(bomb),
		"has a wrong digest":   Pack("BEFZ", wrong, ForStorage),
		"holds headers only":   Pack("BEFZ", one, HeadersOnly),
		"frame cannot be read": resealed(good[:16]),
	} {
		if _, err := Unpack(damaged); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

// The files hold odd(1, 60). They are never written again: every later version must open them.
func TestFormat1Opens(t *testing.T) {
	for _, name := range []string{"testdata/format1-link.bundle", "testdata/format1-storage.bundle"} {
		packed, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Unpack(packed); err != nil || !reflect.DeepEqual(got, Bundle{"BEFZ", odd(1, 60)}) {
			t.Errorf("%s has changed: %v", name, err)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(Pack("BEFZ", odd(2, 3), ForLink))
	f.Add(Pack("BEFZ", surface(9), ForLink))
	f.Fuzz(func(t *testing.T, packed []byte) {
		b, err := Unpack(resealed(packed))
		if err != nil {
			return
		}
		again, err := Unpack(Pack(b.Centre, b.Reports, ForStorage))
		if err != nil || len(again.Reports) != len(b.Reports) {
			t.Errorf("what was unpacked cannot be packed again: %v", err)
		}
	})
}

// FuzzColumns reaches the columns, which compression shields from FuzzUnpack.
func FuzzColumns(f *testing.F) {
	var w columnWriter
	w.write(odd(2, 5), true)
	f.Add(w.text, w.noise, uint8(5))
	f.Fuzz(func(t *testing.T, text, noise []byte, count uint8) {
		r := columnReader{text: reader{rest: text}, noise: reader{rest: noise}}
		reports, _, err := r.read(int(count), true)
		if err == nil && len(reports) != int(count) {
			t.Errorf("%d reports of %d", len(reports), count)
		}
	})
}

func BenchmarkLink(b *testing.B) {
	reports := surface(700)
	var size int
	for b.Loop() {
		packed := Pack("BEFZ", reports, ForLink)
		if _, err := Unpack(packed); err != nil {
			b.Fatal(err)
		}
		size = len(packed)
	}
	b.ReportMetric(float64(size)/float64(len(reports)), "bytes/report")
}
