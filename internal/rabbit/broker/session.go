package broker

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
)

// A Session is goroutines that share connections and fail together.
//
// It ends in one of two ways. Told to stop, it takes no new work but keeps its
// connections for a while, to settle what is in flight and so make no repeats.
// On a failure it closes them at once, which frees all who wait on them.
type Session struct {
	// Taking ends when no more work is to be taken.
	Taking context.Context
	// Open is the context to dial with.
	Open context.Context

	stopTaking, closeAll context.CancelFunc
	running, closing     sync.WaitGroup
	once                 sync.Once
	err                  error
}

// NewSession returns a session that stops when ctx ends, within grace.
func NewSession(ctx context.Context, grace time.Duration) *Session {
	s := &Session{}
	s.Taking, s.stopTaking = context.WithCancel(ctx)
	s.Open, s.closeAll = Grace(s.Taking, grace)
	return s
}

// Go runs f, whose error fails the session.
func (s *Session) Go(f func() error) {
	s.running.Go(func() {
		if err := f(); err != nil {
			s.Fail(err)
		}
	})
}

// Together runs steps side by side, and returns when all have. The first error fails the session.
func (s *Session) Together(steps ...func() error) error {
	var group errgroup.Group
	for _, step := range steps {
		group.Go(func() error {
			err := step()
			if err != nil {
				s.Fail(err)
			}
			return err
		})
	}
	return group.Wait()
}

// Stop takes no more work. The first reason given to Stop or Fail is what Wait returns.
func (s *Session) Stop(reason error) {
	s.once.Do(func() { s.err = reason })
	s.stopTaking()
}

// Fail is Stop, and closes the connections at once.
func (s *Session) Fail(reason error) {
	s.Stop(reason)
	s.closeAll()
}

// Run calls start, which dials and calls Go, and then waits for all goroutines and closes the connections.
func (s *Session) Run(start func() error) error {
	s.Go(start)
	s.running.Wait()
	s.Fail(nil)
	s.closing.Wait()
	return s.err
}

// Dial opens a connection whose loss fails the session. Run returns only once the broker has read its last acks.
func (s *Session) Dial(e Endpoint) (*Conn, error) {
	conn, err := e.Dial(s.Open)
	if err == nil {
		s.own(conn)
	}
	return conn, err
}

// Connect is Dial for a [Client].
func (s *Session) Connect(dial Dialer, window int) (Client, error) {
	client, err := dial(s.Open, window)
	if err == nil {
		s.own(client)
	}
	return client, err
}

type connection interface {
	Done() <-chan struct{}
	Err() error
	Close()
}

func (s *Session) own(c connection) {
	s.closing.Go(func() {
		<-c.Done()
		s.Fail(c.Err())
		c.Close()
	})
}

// Sessions runs start in a new session again after each failure; see [Retry] and [Session.Run].
func Sessions(ctx context.Context, log zerolog.Logger, grace time.Duration, start func(*Session) error) error {
	return Retry(ctx, log, func(ctx context.Context) error {
		s := NewSession(ctx, grace)
		return s.Run(func() error { return start(s) })
	})
}

// Grace returns a context that ends d after ctx does.
func Grace(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	release := context.AfterFunc(ctx, func() { time.AfterFunc(d, cancel) })
	return grace, func() {
		release()
		cancel()
	}
}
