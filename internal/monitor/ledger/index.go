package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/metrelay/metrelay/internal/centre/journal"
)

const (
	hourSeconds = 60 * 60
	daySeconds  = 24 * hourSeconds
	// commitEvery bounds a batch, in reports; a chunk counts as one too.
	commitEvery = 16_000
)

func floor(unix, step int64) int64 { return unix - (unix%step+step)%step }

// progress is committed with each batch, so that every entry is counted exactly once.
type progress struct {
	// Rules is what the cells were judged by.
	Rules string `json:"rules"`
	// The entries from the offset Low to Head are indexed. Since is the time of the first, and Done is set when
	// there is none before it to read.
	Head  journal.Position `json:"head"`
	Low   int64            `json:"low"`
	Since time.Time        `json:"since"`
	Done  bool             `json:"done"`
	// The entries from PartStart up to PartNext are indexed too, while a rebuild reads the part before Low.
	PartStart journal.Position `json:"part_start"`
	PartNext  int64            `json:"part_next"`

	Serial uint64 `json:"serial"` // of the last postings
	// Run is the run of postings that is being written. Runs has the Serial and Newest of each earlier one.
	Run  run        `json:"run"`
	Runs [][2]int64 `json:"runs"`
	// Hours holds, for each observation hour with identities, when the first and the last of them came.
	Hours map[int64][2]int64 `json:"hours"`
}

// index is an open database, and what is kept of it in memory.
type index struct {
	*store
	options *Options
	state   atomic.Pointer[State]

	mu          sync.Mutex
	progress    progress
	verified    bool // the journal was seen to hold Head
	following   bool
	warm        atomic.Bool // it has been following at some time
	pending     pending
	codes       map[string]*code
	seriesCount int
	unproven    int               // series of which nothing has arrived
	warned      map[int]time.Time // by limit
	published   map[string][]Series
	agents      agents
	total       Tick
	allChanged  int64
	changed     map[int64]int64 // by day
}

// pending is what the next commit writes.
type pending struct {
	size       int
	identities [][identityKeyBytes]byte
	cells      map[chunk]Cells
	series     map[seriesID]bool // true if more has changed than LastDay
	agents     map[string]bool
	ticks      map[int64]*Tick
	postings   postingLists
	newest     int64 // the time of the newest entry
	// The counts of these days change, and with a new series those of any day may.
	days      map[int64]bool
	newSeries bool
}

func newPending() pending {
	return pending{
		cells: map[chunk]Cells{}, series: map[seriesID]bool{}, agents: map[string]bool{},
		ticks: map[int64]*Tick{}, days: map[int64]bool{},
	}
}

func openIndex(o *Options, fresh bool) (*index, error) {
	s, err := openStore(o.Dir, fresh, o.Log)
	if err != nil {
		return nil, err
	}
	x := &index{
		store: s, options: o, progress: progress{Rules: rules(o), Hours: map[int64][2]int64{}}, pending: newPending(),
		codes: scheduledCodes(o.Catalog), published: map[string][]Series{}, agents: agents{},
		allChanged: time.Now().UnixNano(), changed: map[int64]int64{}, warned: map[int]time.Time{},
	}
	load := func(value []byte) error { return json.Unmarshal(value, &x.progress) }
	err = errors.Join(x.get([]byte{keyProgress}, load), x.loadSeries(), x.loadAgents())
	if err == nil && x.progress.Rules != rules(o) {
		err = errors.New("it was counted by other schedules")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", errDamaged, err), s.close())
	}
	x.announce()
	return x, nil
}

func rules(o *Options) string {
	var lines []string
	for _, c := range scheduledCodes(o.Catalog) {
		lines = append(lines, fmt.Sprint(c.Code, c.Every, c.Offset, c.Deadline))
	}
	slices.Sort(lines)
	return fmt.Sprint(o.National, NameTerm(fmt.Sprint(lines)))
}

func (x *index) announce() {
	p := &x.progress
	x.state.Store(&State{
		Head: p.Head, Since: p.Since, Whole: p.Done && p.Low == 0, Following: x.following, Rebuilding: !p.Done,
	})
}

// commit writes all that is pending as one batch. After a failure, memory is ahead of the database, so the index counts
// as damaged.
func (x *index) commit() error {
	if x.pending.size > 0 {
		b := x.NewBatch()
		err := x.fill(b)
		if err == nil {
			err = b.Commit(pebble.NoSync)
		}
		if err = errors.Join(err, b.Close()); err != nil {
			x.damaged.Store(true)
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
		now := time.Now().UnixNano()
		for day := range x.pending.days {
			x.changed[day] = now
		}
		if x.pending.newSeries {
			x.allChanged = now
		}
		identities, postings := x.pending.identities[:0], x.pending.postings
		x.pending = newPending()
		x.pending.identities, x.pending.postings = identities, postings
	}
	x.announce()
	return nil
}

func (x *index) fill(b *pebble.Batch) (err error) {
	set := func(key, value []byte) { _ = b.Set(key, value, nil) } // Only an indexed batch can fail.
	setJSON := func(key []byte, value any) {
		text, failure := json.Marshal(value)
		set(key, text)
		err = errors.Join(err, failure)
	}
	p := &x.pending
	// The memtable takes keys in order several times faster.
	slices.SortFunc(p.identities, func(a, b [identityKeyBytes]byte) int { return bytes.Compare(a[:], b[:]) })
	for i := range p.identities {
		set(p.identities[i][:], nil)
	}
	for c, cells := range p.cells {
		set(cellsKey(c.code.Code, c.slot, c.number), cells)
		p.days[floor(c.slot, daySeconds)] = true
	}
	for id, telling := range p.series {
		if setJSON(id.key(), id.code.series[id.number]); telling {
			delete(x.published, id.code.Code)
		}
	}
	for sender := range p.agents {
		setJSON(agentKey(sender), x.agents[sender])
	}
	for at, tick := range p.ticks {
		err = errors.Join(err, x.get(tickKey(at), tick.addEncoded))
		set(tickKey(at), tick.encode())
	}
	x.writePostings(set)
	setJSON([]byte{keyProgress}, &x.progress)
	return err
}
