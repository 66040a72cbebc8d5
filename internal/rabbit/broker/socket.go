package broker

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// corkSize is how much a corked socket gathers before it writes anyway.
const corkSize = 64 << 10

// A socket stands between the AMQP library and TCP. It times out on silence
// where the library would time a whole frame, gathers small writes, slows
// writes to a limit or a pacer, and stops reading while a consumer holds too much.
type socket struct {
	net.Conn
	life    context.Context
	silence time.Duration
	limit   *rate.Limiter
	pacer   atomic.Pointer[pacer]
	budget  atomic.Pointer[budget]
	// slowed counts the pieces that passed the limit or pacer: progress, though no confirm shows it.
	slowed atomic.Int64

	mu     sync.Mutex
	corks  int
	corked []byte
}

func (s *socket) SetDeadline(time.Time) error     { return nil }
func (s *socket) SetReadDeadline(time.Time) error { return nil }

func (s *socket) Read(p []byte) (int, error) {
	if b := s.budget.Load(); b != nil {
		b.waitForRoom(s.life)
	}
	if err := s.Conn.SetReadDeadline(time.Now().Add(s.silence)); err != nil {
		return 0, err
	}
	return s.Conn.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.corks > 0 && len(s.corked)+len(p) <= corkSize {
		s.corked = append(s.corked, p...)
		return len(p), nil
	}
	if err := s.flush(); err != nil {
		return 0, err
	}
	return len(p), s.send(p)
}

// cork gathers writes until uncork, since the library makes a system call for each publish and ack.
func (s *socket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corks++
}

func (s *socket) uncork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corks--
	if s.flush() != nil {
		_ = s.Close() // The reader fails, and so ends the connection.
	}
}

func (s *socket) flush() error {
	p := s.corked
	s.corked = s.corked[:0]
	return s.send(p)
}

func (s *socket) send(p []byte) error {
	pacer := s.pacer.Load()
	for len(p) > 0 {
		n, paced := len(p), false
		if s.limit != nil {
			n = min(n, s.limit.Burst())
		}
		if pacer != nil {
			n, paced = pacer.admit(s.life, n)
		}
		if s.limit != nil {
			if err := s.limit.WaitN(s.life, n); err != nil {
				return err
			}
		}
		if _, err := s.Conn.Write(p[:n]); err != nil {
			return err
		}
		if paced {
			pacer.sent(n)
		}
		if n < len(p) {
			s.slowed.Add(1)
		}
		p = p[n:]
	}
	return nil
}

// NewLimit returns an [Endpoint.Limit], or nil for a rate of 0.
func NewLimit(bytesPerSecond int) *rate.Limiter {
	if bytesPerSecond <= 0 {
		return nil
	}
	// Small bursts let a live report pass between the pieces of a large file.
	return rate.NewLimiter(rate.Limit(bytesPerSecond), max(bytesPerSecond/20, 256))
}
