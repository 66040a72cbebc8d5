package record

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	alarmKind = "records"
	// noticeWait is how long a write waits for its notice to be sent. In a broker alarm the notice follows later.
	noticeWait = 300 * time.Millisecond
	// noticeLife is how long such a notice is kept.
	noticeLife = time.Hour
)

// A View is a server's copy of a store's records. It is safe for concurrent use.
// Set its exported fields before [View.Follow] runs.
type View struct {
	Store Store
	// File, if set, keeps the copy from one run to the next.
	File   string
	Alarms *alarm.Set
	Log    zerolog.Logger

	// checks asks Follow to answer true once it finds the view current, or false if its session ends first.
	checks chan chan<- bool

	// updating is held from deciding on the next snapshot until it is installed. It guards the two fields below.
	updating   sync.Mutex
	snapshot   snapshot
	noticeSent chan struct{} // closed when the last notice is sent or given up

	mu      sync.Mutex
	records []Record
	version int // counts the snapshots installed
	stale   error
	changed chan struct{}
}

// NewView returns a view that is empty until [View.Follow] runs.
func NewView(store Store) *View {
	v := &View{
		Store:      store,
		Alarms:     alarm.NewSet(zerolog.Nop()),
		Log:        zerolog.Nop(),
		checks:     make(chan chan<- bool),
		noticeSent: make(chan struct{}),
		changed:    make(chan struct{}),
	}
	close(v.noticeSent)
	return v
}

// Records returns all records as the view has them. The caller must not change them.
func (v *View) Records() []Record {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.records
}

// Changed is closed at the next change, and when the view turns stale or current.
func (v *View) Changed() <-chan struct{} {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.changed
}

// Ready waits until the view is found current. It then has every write that ended before the call.
func (v *View) Ready(ctx context.Context) error {
	for {
		answer := make(chan bool, 1)
		select {
		case v.checks <- answer:
		case <-ctx.Done():
			return ctx.Err()
		}
		select {
		case current := <-answer:
			if current {
				return nil
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Put adds or replaces records. When it returns they are durable, and the view shows them.
// It needs neither the management API nor a publish, unless the view is stale.
func (v *View) Put(records ...Record) error { return v.update(putting(records)) }

// Delete is Put for removing records of one kind, if they exist.
func (v *View) Delete(kind string, names ...string) error { return v.update(deleting(kind, names)) }

func (v *View) update(e edit) error {
	ctx, cancel := context.WithTimeout(context.Background(), writeWait)
	defer cancel()
	for {
		err := v.write(ctx, e)
		if !errors.Is(err, errOutdated) {
			return err
		}
		if !v.catchUp(ctx) {
			return cmp.Or(v.Staleness(), err)
		}
	}
}

// catchUp gives Follow the time to bring the view up to date, or to find it stale.
func (v *View) catchUp(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, staleAfter+2*checkEvery)
	defer cancel()
	return v.Staleness() == nil && v.Ready(ctx) == nil
}

func (v *View) write(ctx context.Context, e edit) error {
	v.updating.Lock()
	defer v.updating.Unlock()
	result, err := v.Store.write(ctx, v.snapshot, e, v.sendNotice)
	if err != nil {
		return err
	}
	v.install(result)
	return nil
}

// sendNotice gives the other servers a change before it is made, so that they have it even if this server dies just
// after. They use it only once its marker exists. Notices go in order.
func (v *View) sendNotice(c change) {
	body, _ := json.Marshal(c) // It holds only strings.
	notice := broker.Message{Exchange: v.Store.Control, Publishing: amqp.Publishing{Type: changeType, Body: body}}
	previous, sent := v.noticeSent, make(chan struct{})
	v.noticeSent = sent
	go func() {
		defer close(sent)
		ctx, cancel := context.WithTimeout(context.Background(), noticeLife)
		defer cancel()
		<-previous
		_ = v.Store.Endpoint.Send(ctx, notice) // A server that misses it finds its marker gone.
	}()
	select {
	case <-sent:
	case <-time.After(noticeWait):
	}
}

// install makes s the view's content. The caller holds updating.
func (v *View) install(s snapshot) {
	if s.revision == v.snapshot.revision {
		return
	}
	v.snapshot = s
	v.save()
	records := assemble(s.list())
	v.mu.Lock()
	defer v.mu.Unlock()
	v.records = records
	v.version++
	v.signalChange()
}

// save does not fail the write: the broker has the records, and the older file cannot pass as current.
func (v *View) save() {
	if v.File == "" {
		return
	}
	err := writeCopy(v.File, v.snapshot)
	if err != nil {
		v.Alarms.Raise(alarmKind, v.File, "this server cannot save its copy of the records, "+
			"so it cannot start while the management API is away; check its state folder: "+err.Error())
		return
	}
	v.Alarms.Clear(alarmKind, v.File)
}

// signalChange needs mu held.
func (v *View) signalChange() {
	close(v.changed)
	v.changed = make(chan struct{})
}

// Staleness says why the view is out of date, and is nil while it is current.
func (v *View) Staleness() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.stale
}

// setStale takes nil for a view that is current.
func (v *View) setStale(reason error) {
	if reason == nil {
		v.Alarms.Clear(alarmKind, v.Store.Exchange)
	} else {
		v.Alarms.Raise(alarmKind, v.Store.Exchange, reason.Error())
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if (reason == nil) != (v.stale == nil) {
		v.signalChange()
	}
	v.stale = reason
}
