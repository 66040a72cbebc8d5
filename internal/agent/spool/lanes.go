package spool

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/metrelay/metrelay/envelope"
)

const (
	// A live report becomes backlog when it has waited this long, or has this many behind it.
	liveFor  = time.Minute
	mostLive = 50_000
	// lookBack is how many reports of each rank are searched for the newest after an outage.
	lookBack = 1000
)

// lanes is which waiting reports are live, and which are out with the sender. It is kept in memory alone: on disk
// a report has only its rank, so an outage or a restart turns any number of them into backlog without a write.
type lanes struct {
	live    []liveReport
	claimed map[ID]claim // live or taken
	// liveBytes is the size of the live reports that are not yet confirmed.
	liveBytes int64
	claims    [ranks]int
	newest    ID // a later id is committed but not yet in its lane
	outage    bool
	outages   int
	changed   chan struct{}
}

type claim struct {
	rank      int
	liveBytes int64
}

type liveReport struct {
	id    ID
	since time.Time // monotonic, so the station's clock does not matter
}

func newLanes() lanes { return lanes{claimed: map[ID]claim{}, changed: make(chan struct{})} }

func (l *lanes) wake() {
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *lanes) claim(id ID, c claim) {
	l.claimed[id] = c
	l.claims[c.rank]++
	l.liveBytes += c.liveBytes
}

func (l *lanes) release(id ID) {
	if c, ok := l.claimed[id]; ok {
		delete(l.claimed, id)
		l.claims[c.rank]--
		l.liveBytes -= c.liveBytes
	}
}

func (l *lanes) makeLive(it Item) {
	l.claim(it.ID, claim{rank: it.Rank, liveBytes: it.Size})
	l.live = append(l.live, liveReport{it.ID, time.Now()})
	for len(l.live) > mostLive || time.Since(l.live[0].since) > liveFor {
		l.release(l.live[0].id)
		l.live = l.live[1:]
	}
}

// Disconnected takes back every report that is out. From now until Connected, all but the urgent are backlog.
func (s *Spool) Disconnected() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.claimed)
	s.live, s.liveBytes, s.claims, s.outage = nil, 0, [ranks]int{}, true
	s.outages++
}

// Connected ends an outage. The newest waiting report of each code and station becomes live again.
func (s *Spool) Connected() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outage = false
	defer s.wake()
	newest := map[[2]string]Item{}
	err := s.view(func(t tables) error {
		for _, queue := range t.waiting[1:] {
			c := queue.Cursor()
			k, v := c.Last()
			for n := 0; k != nil && n < lookBack; k, v = c.Prev() {
				if n++; idOf(k) > s.newest || number(v, 0) > 2*envelope.LargeBody {
					continue
				}
				it, err := t.item(idOf(k))
				if err != nil {
					return err
				}
				r := it.Report
				r.Body = nil
				best, ok := newest[[2]string{r.Code, r.Station}]
				if r.Lane == envelope.LaneLive && (!ok || r.OTime > best.Report.OTime) {
					newest[[2]string{r.Code, r.Station}] = it
				}
			}
		}
		return nil
	})
	for _, it := range slices.SortedFunc(maps.Values(newest), func(a, b Item) int { return cmp.Compare(b.ID, a.ID) }) {
		if _, claimed := s.claimed[it.ID]; !claimed {
			s.makeLive(it)
		}
	}
	return err
}

// TakeUrgent waits for warnings and returns about size bytes of them; none if ctx ends. They are not handed out
// again before ReleaseAfter or Disconnected.
func (s *Spool) TakeUrgent(ctx context.Context, size int64) ([]Item, error) {
	return s.take(ctx, func() bool { return s.waiting[0] > s.claims[0] }, func(t tables) ([]Item, error) {
		return s.takeRank(t, 0, &size)
	})
}

// TakeLive is TakeUrgent for live reports. It returns none if those that are unconfirmed, taken or not, have more
// than limit bytes together.
func (s *Spool) TakeLive(ctx context.Context, size, limit int64) ([]Item, error) {
	return s.take(ctx, func() bool { return len(s.live) > 0 }, func(t tables) (items []Item, err error) {
		if s.liveBytes > limit {
			return nil, nil
		}
		for ; err == nil && size > 0 && len(s.live) > 0; s.live = s.live[1:] {
			var it Item
			it, err = t.item(s.live[0].id)
			items, size = append(items, it), size-it.Size
		}
		return items, err
	})
}

// TakeBacklog is TakeUrgent for the backlog, by rank and then oldest first.
func (s *Spool) TakeBacklog(ctx context.Context, size int64) ([]Item, error) {
	return s.take(ctx, s.hasBacklog, func(t tables) ([]Item, error) {
		items, err := s.takeRank(t, s.backlogRank(), &size)
		for _, it := range items {
			it.Report.Lane = envelope.LaneBacklog
		}
		return items, err
	})
}

// AwaitBacklog returns once there is backlog to take, and reports false if ctx ends first.
func (s *Spool) AwaitBacklog(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.await(ctx, s.hasBacklog)
}

// ReleaseAfter takes back reports that were not confirmed. After the wait they are handed out again, as backlog
// unless urgent.
func (s *Spool) ReleaseAfter(items []Item, wait time.Duration) {
	ids := make([]ID, len(items))
	for i, it := range items {
		ids[i] = it.ID
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	outages := s.outages
	time.AfterFunc(wait, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.outages != outages { // they were taken back then, and may be out again
			return
		}
		for _, id := range ids {
			s.release(id)
		}
		s.wake()
	})
}

func (s *Spool) hasBacklog() bool { return s.backlogRank() > 0 }

func (s *Spool) backlogRank() int {
	for rank := 1; rank < largeRank; rank++ {
		if s.waiting[rank] > s.claims[rank] {
			return rank
		}
	}
	return 0
}

// await is called with the lock held, and lets go of it while it waits.
func (s *Spool) await(ctx context.Context, ready func() bool) bool {
	for !ready() && ctx.Err() == nil {
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return ctx.Err() == nil
}

func (s *Spool) take(
	ctx context.Context,
	ready func() bool,
	read func(tables) ([]Item, error),
) (items []Item, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.await(ctx, ready) {
		return nil, nil
	}
	err = s.view(func(t tables) (err error) {
		items, err = read(t)
		return err
	})
	return items, err
}

func (s *Spool) takeRank(t tables, rank int, size *int64) (items []Item, _ error) {
	c := t.waiting[rank].Cursor()
	for k, _ := c.First(); k != nil && *size > 0 && s.waiting[rank] > s.claims[rank]; k, _ = c.Next() {
		if _, claimed := s.claimed[idOf(k)]; claimed {
			continue
		}
		it, err := t.item(idOf(k))
		if err != nil {
			return nil, err
		}
		s.claim(it.ID, claim{rank: rank})
		items, *size = append(items, it), *size-it.Size
	}
	return items, nil
}
