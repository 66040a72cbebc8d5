package record

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// reloadEvery picks up a change that was not announced, such as imported definitions.
const reloadEvery = 30 * time.Second

// A View is a server's copy of a store's records.
type View struct {
	Store Store

	loaded  chan struct{}
	mu      sync.Mutex
	records []Record
	version int
	changed chan struct{}
}

// NewView returns a view that is empty until [View.Follow] runs.
func NewView(store Store) *View {
	return &View{Store: store, loaded: make(chan struct{}), changed: make(chan struct{})}
}

// Follow keeps the view current until ctx ends or the broker fails. It is one session for [broker.Retry].
func (v *View) Follow(ctx context.Context, endpoint broker.Endpoint) error {
	notices, err := listen(ctx, endpoint, v.Store.Control)
	if err != nil {
		return err
	}
	defer notices.Close()
	var answers []broker.Message
	for {
		records, err := v.Store.List()
		if err != nil {
			return err
		}
		v.replace(records)
		if len(answers) > 0 {
			// Not waited for: an alarm blocks it, and the one who asked may be gone.
			go func(answers []broker.Message) { _ = endpoint.Send(ctx, answers...) }(answers)
		}
		wait, cancel := context.WithTimeout(ctx, reloadEvery)
		asked, err := notices.Next(wait, noticeWindow)
		cancel()
		if err == nil {
			err = notices.Ack(asked...)
		}
		if err != nil && (ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded)) {
			return err
		}
		answers = nil
		for _, notice := range asked {
			answers = append(answers, broker.Message{Key: notice.ReplyTo})
		}
	}
}

func (v *View) replace(records []Record) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.version > 0 && slices.Equal(records, v.records) {
		return
	}
	if v.version == 0 {
		close(v.loaded)
	}
	close(v.changed)
	v.records, v.version, v.changed = records, v.version+1, make(chan struct{})
}

// Put adds or replaces records. When it returns they are durable, and the view shows them.
func (v *View) Put(records ...Record) error { return v.reloadAfter(v.Store.Put(records...)) }

// Delete is Put for removing records of one kind, if they exist.
func (v *View) Delete(kind string, names ...string) error {
	return v.reloadAfter(v.Store.Delete(kind, names...))
}

func (v *View) reloadAfter(err error) error {
	if err != nil {
		return err
	}
	records, err := v.Store.List()
	if err == nil {
		v.replace(records)
	}
	return err
}

// Records returns all records as the view has them. The caller must not change them.
func (v *View) Records() []Record {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.records
}

// Ready waits until the records have been read once.
func (v *View) Ready(ctx context.Context) error {
	select {
	case <-v.loaded:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Changed is closed at the next change.
func (v *View) Changed() <-chan struct{} {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.changed
}

// Derive returns a function that gives what build makes of the current records
// of one kind. It builds again only after one of those has changed.
func Derive[T, Built any](v *View, kind string, build func(map[string]T) Built) func() (Built, error) {
	var (
		mu      sync.Mutex
		version = -1
		from    []Record
		built   Built
		err     error
	)
	return func() (Built, error) {
		mu.Lock()
		defer mu.Unlock()
		v.mu.Lock()
		all, current := v.records, v.version
		v.mu.Unlock()
		if current == version {
			return built, err
		}
		records := slices.DeleteFunc(slices.Clone(all), func(r Record) bool { return r.Kind != kind })
		if version < 0 || !slices.Equal(records, from) {
			var values map[string]T
			if values, err = Decode[T](records, kind); err == nil {
				built = build(values)
			}
		}
		version, from = current, records
		return built, err
	}
}
