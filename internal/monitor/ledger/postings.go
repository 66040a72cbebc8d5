package ledger

import (
	"encoding/binary"
	"hash/fnv"
	"slices"
	"time"
)

// A Term is something by which a report is looked up. A key for each term would triple the cost of a report,
// so a commit writes its terms in at most 256 lists, by their first byte, and a search reads one list in 256.
// The low byte of a term is a minute, and the rest a hash.
type Term uint64

const (
	// postingBytes holds 40 bits of a term and 48 of a journal offset.
	postingBytes = 11
	runBytes     = 16 << 20
	runSeconds   = 6 * hourSeconds
)

// NameTerm finds a report by its UUID or its file's name, in any letter case.
func NameTerm(name string) Term {
	var buf [128]byte
	lower := append(buf[:0], name...)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c + 'a' - 'A'
		}
	}
	h := fnv.New64a()
	h.Write(lower)
	return Term(h.Sum64()^h.Sum64()>>32) << 8
}

// SourceTerm finds a source's reports by the minute of their observation.
func SourceTerm(source string, observed time.Time) Term {
	return NameTerm(source) + Term(floor(observed.Unix(), hourSeconds))<<8 + Term(observed.UTC().Minute())
}

// posting mixes the hash, and keeps the minute.
func (t Term) posting(offset int64) (bucket byte, p [postingBytes]byte) {
	h := uint64(t>>8) * 0x9e3779b97f4a7c15
	binary.BigEndian.PutUint64(p[3:], uint64(offset))
	binary.BigEndian.PutUint32(p[:], uint32(h>>24))
	p[4] = byte(t)
	return byte(h >> 56), p
}

type postingLists [256][]byte

func (lists *postingLists) add(t Term, offset int64) {
	bucket, p := t.posting(offset)
	lists[bucket] = append(lists[bucket], p[:]...)
}

// A run is the postings of consecutive commits. A search looks into each run, and retention drops whole ones.
type run struct {
	Serial uint64 `json:"serial"` // of its first commit
	Bytes  int    `json:"bytes"`
	// Begun is when it was, and Newest the time of its newest entry.
	Begun  int64 `json:"begun"`
	Newest int64 `json:"newest"`
}

func postingsKey(run uint64, bucket byte, serial uint64) []byte {
	return binary.BigEndian.AppendUint64(append(binary.BigEndian.AppendUint64([]byte{keyPostings}, run), bucket),
		serial)
}

func (x *index) writePostings(set func(key, value []byte)) {
	p, now := &x.progress, time.Now().Unix()
	if p.Serial++; p.Run.Bytes > runBytes || now-p.Run.Begun > runSeconds {
		if p.Run.Bytes > 0 {
			p.Runs = append(p.Runs, [2]int64{int64(p.Run.Serial), p.Run.Newest})
		}
		p.Run = run{Serial: p.Serial, Begun: now}
	}
	p.Run.Newest = max(p.Run.Newest, x.pending.newest)
	for bucket, list := range x.pending.postings {
		if p.Run.Bytes += len(list); len(list) > 0 {
			set(postingsKey(p.Run.Serial, byte(bucket), p.Serial), list)
		}
		x.pending.postings[bucket] = list[:0]
	}
}

// Find returns, in order, the offsets of the journal's entries that may hold a term, or
// that of one of so many later minutes in its hour. Rarely, an entry holds none.
func (l *Ledger) Find(t Term, later int) (offsets []int64, err error) {
	bucket, want := t.posting(0)
	collect := func(_, list []byte) error {
		for ; len(list) >= postingBytes; list = list[postingBytes:] {
			if [4]byte(list) == [4]byte(want[:]) && list[4] >= want[4] && int(list[4]-want[4]) <= later {
				offsets = append(offsets, int64(binary.BigEndian.Uint64(list[3:])&(1<<48-1)))
			}
		}
		return nil
	}
	var runs [][2]int64
	l.locked(func(x *index) { runs = append(slices.Clone(x.progress.Runs), [2]int64{int64(x.progress.Run.Serial)}) })
	err = l.view(func(x *index) error {
		for _, run := range runs {
			err := x.scan(postingsKey(uint64(run[0]), bucket, 0), postingsKey(uint64(run[0]), bucket, 1<<63), collect)
			if err != nil {
				return err
			}
		}
		return nil
	})
	slices.Sort(offsets)
	return slices.Compact(offsets), err
}
