package record

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// checkEvery is how often the marker is looked for.
	checkEvery = time.Second
	// reloadEvery picks up a change that left the marker in place, such as imported definitions.
	reloadEvery = 30 * time.Second
	// startWait is how long a starting server waits for the API, before it turns to its own copy.
	startWait = time.Second
	// staleAfter is how long the marker may be missing, as it is during each write, before reports wait.
	staleAfter = 5 * time.Second
	// changeType marks a notice that carries a change. Any other asks for a reload and an answer.
	changeType = "change"
)

// A follower is the state of one session of [View.Follow]. One goroutine owns it.
type follower struct {
	view *View
	conn *broker.Conn
	// candidate comes from the file or from notices. It is installed once its marker is found.
	candidate snapshot
	// missingSince is zero while the view is current.
	missingSince time.Time
	waiting      []chan<- bool

	// reloaded is nil unless the API is being read.
	reloaded   chan reload
	lastReload time.Time
	reloadErr  error
	logged     alarm.News
	// answers go to those who asked for a reload, after one that began later.
	answers []broker.Message
}

// A reload is one reading of the records through the API.
type reload struct {
	over    string // the view's revision when it began
	answers []broker.Message
	found   snapshot
	err     error
}

// Follow keeps the view current until ctx ends or the broker fails. It is one session for [broker.Retry].
// A failure of the management API does not end it.
func (v *View) Follow(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	consumer, err := listen(ctx, v.Store.Endpoint, v.Store.Control)
	if err != nil {
		return err
	}
	defer consumer.Close()
	conn, err := v.Store.Endpoint.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	notices := make(chan *amqp.Delivery)
	go func() { cancel(consumer.forward(ctx, notices)) }()

	f := &follower{view: v, conn: conn}
	defer f.tellWaiting(false)
	f.startReload(ctx)
	if v.revision() == "" {
		f.start(ctx)
	}
	return f.run(ctx, notices)
}

func (v *View) revision() string {
	v.updating.Lock()
	defer v.updating.Unlock()
	return v.snapshot.revision
}

// start prefers the API to the file, since only the API shows definitions that were imported meanwhile.
func (f *follower) start(ctx context.Context) {
	var err error
	f.candidate, err = readCopy(f.view.File, f.view.Store.Exchange)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.view.Log.Warn().Msgf("this server's copy of the records is not used, and will be replaced: %v", err)
	}
	select {
	case r := <-f.reloaded:
		f.finishReload(ctx, r)
	case <-time.After(startWait):
	case <-ctx.Done():
	}
}

func (f *follower) run(ctx context.Context, notices <-chan *amqp.Delivery) error {
	tick := time.NewTicker(checkEvery)
	defer tick.Stop()
	var notice *amqp.Delivery
	for {
		err := f.check()
		if err != nil {
			return err
		}
		if notice != nil { // After the check, which may need the candidate that this notice replaces.
			f.take(notice)
			notice = nil
		}
		if f.reloadIsDue() {
			f.startReload(ctx)
		}
		select {
		case notice = <-notices:
		case r := <-f.reloaded:
			f.finishReload(ctx, r)
		case answer := <-f.view.checks:
			f.waiting = append(f.waiting, answer)
		case <-tick.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// check finds out over AMQP whether the view is current, and acts on it.
func (f *follower) check() error {
	current, err := f.findMarker()
	if err != nil {
		return fmt.Errorf("check the records on %s: %w", f.view.Store.Exchange, err)
	}
	if current && !errors.Is(f.reloadErr, errNewerFormat) {
		f.missingSince = time.Time{}
		f.view.setStale(nil)
		f.tellWaiting(true)
		return nil
	}
	if f.missingSince.IsZero() {
		f.missingSince = time.Now()
	}
	if time.Since(f.missingSince) > staleAfter {
		f.view.setStale(fmt.Errorf("reports wait, since this server has no current copy of the records on %s: %w",
			f.view.Store.Exchange, cmp.Or(f.reloadErr,
				errors.New("the management API has not given them yet; check that it answers"))))
	}
	return nil
}

func (f *follower) findMarker() (bool, error) {
	v := f.view
	v.updating.Lock()
	defer v.updating.Unlock()
	for _, s := range []snapshot{v.snapshot, f.candidate} {
		current, err := v.Store.isCurrent(f.conn, s)
		if err != nil {
			return false, err
		}
		if current {
			v.install(s)
			return true, nil
		}
	}
	return false, nil
}

func (f *follower) tellWaiting(current bool) {
	for _, answer := range f.waiting {
		answer <- current
	}
	f.waiting = nil
}

// take ignores a change that does not follow on what this server has: the marker then shows that it is behind.
func (f *follower) take(notice *amqp.Delivery) {
	if notice.Type != changeType {
		f.answers = append(f.answers, broker.Message{Key: notice.ReplyTo})
		return
	}
	var c change
	err := json.Unmarshal(notice.Body, &c)
	for _, b := range c.Add {
		err = cmp.Or(err, b.checkFormat(f.view.Store.Exchange))
	}
	if err != nil {
		f.view.Log.Warn().Msgf("a notice of changed records cannot be read: %v", err)
		return
	}
	f.view.updating.Lock()
	defer f.view.updating.Unlock()
	switch c.From {
	case f.view.snapshot.revision:
		f.candidate = f.view.snapshot.apply(c)
	case f.candidate.revision:
		f.candidate = f.candidate.apply(c)
	}
}

func (f *follower) reloadIsDue() bool {
	rested := time.Since(f.lastReload)
	behind := !f.missingSince.IsZero() && rested > checkEvery/10
	switch {
	case f.reloaded != nil:
		return false
	case f.reloadErr != nil && rested < checkEvery/2:
		return false
	default:
		return behind || len(f.answers) > 0 || rested > reloadEvery
	}
}

// startReload does not wait, since a call to the API cannot be cut short.
func (f *follower) startReload(ctx context.Context) {
	r := reload{over: f.view.revision(), answers: f.answers}
	store, reloaded := f.view.Store, make(chan reload, 1)
	f.reloaded, f.answers = reloaded, nil
	go func() {
		r.found, r.err = store.read(ctx)
		reloaded <- r
	}()
}

func (f *follower) finishReload(ctx context.Context, r reload) {
	f.reloaded, f.lastReload, f.reloadErr = nil, time.Now(), r.err
	if r.err != nil && ctx.Err() == nil && f.logged.Is(r.err.Error()) {
		f.view.Log.Warn().Msgf("%v; trying again", r.err)
	}
	if r.err != nil || !f.view.installOver(r.over, r.found) {
		f.answers = append(f.answers, r.answers...)
		return
	}
	f.missingSince, f.logged = time.Time{}, nil
	f.view.setStale(nil)
	if len(r.answers) > 0 {
		// Not waited for: an alarm blocks it, and the one who asked may be gone.
		endpoint := f.view.Store.Endpoint
		go func() { _ = endpoint.Send(ctx, r.answers...) }()
	}
}

// installOver refuses if the view has changed since s was asked for, as s may then be the older of the two.
func (v *View) installOver(revision string, s snapshot) bool {
	v.updating.Lock()
	defer v.updating.Unlock()
	if v.snapshot.revision != revision && v.snapshot.revision != s.revision {
		return false
	}
	v.install(s)
	return true
}
