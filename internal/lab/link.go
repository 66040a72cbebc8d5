package lab

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Link is a wide-area line, played by a TCP proxy. All connections through it share one bottleneck each way.
// A full buffer holds senders back, where a router would drop and TCP resend.
type Link struct {
	up, down direction
	life     context.Context
	end      context.CancelFunc

	mu      sync.Mutex
	shape   Shape
	session context.Context // ends every connection when the link is cut
	cut     context.CancelFunc
	passing chan struct{} // closed, except in a black hole
}

type direction struct {
	bottleneck
	bytes atomic.Int64
}

type packet struct {
	data    []byte
	arrival time.Time
}

// NewLink returns a working link that leads nowhere until Via is called.
func NewLink(s Shape) *Link {
	l := &Link{shape: s, passing: make(chan struct{})}
	close(l.passing)
	l.life, l.end = context.WithCancel(context.Background())
	l.session, l.cut = context.WithCancel(l.life)
	return l
}

// Via returns a URL that reaches the same place as the given one, over the link.
func (l *Link) Via(address string) string {
	u := mustParse(address)
	listener, err := net.Listen("tcp", Loopback(0))
	if err != nil {
		panic(err) // Only a machine out of ports or files gets here.
	}
	context.AfterFunc(l.life, func() { listener.Close() })
	target := u.Host
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(conn, target)
		}
	}()
	u.Host = listener.Addr().String()
	return u.String()
}

// Sent is the bytes that have arrived at the far end.
func (l *Link) Sent() int64 { return l.up.bytes.Load() }

// Received is the bytes that have come back from it.
func (l *Link) Received() int64 { return l.down.bytes.Load() }

// Reshape changes the rate and delay, for open connections too.
func (l *Link) Reshape(s Shape) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shape = s
}

// Cut closes every connection, loses what is on the way, and hangs up on new ones until Restore.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut()
}

// BlackHole lets nothing through until Restore, and tells neither end.
func (l *Link) BlackHole() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if closed(l.passing) {
		l.passing = make(chan struct{})
	}
}

// Restore ends a cut or a black hole.
func (l *Link) Restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session.Err() != nil {
		l.session, l.cut = context.WithCancel(l.life)
	}
	if !closed(l.passing) {
		close(l.passing)
	}
}

// Close ends the link for good.
func (l *Link) Close() { l.end() }

func (l *Link) state() (context.Context, Shape, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.session, l.shape, l.passing
}

func (l *Link) carry(near net.Conn, target string) {
	defer near.Close()
	session, shape, _ := l.state()
	ctx, hangUp := context.WithCancel(session)
	defer hangUp()
	if !l.await(ctx, time.Now().Add(shape.RTT)) { // TCP's handshake
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	go func() { defer hangUp(); l.pipe(ctx, &l.up, near, far) }()
	go func() { defer hangUp(); l.pipe(ctx, &l.down, far, near) }()
	<-ctx.Done()
}

// pipe moves one direction of one connection, until either end closes.
func (l *Link) pipe(ctx context.Context, d *direction, from, to net.Conn) {
	onTheWay := make(chan packet, 512)
	go func() {
		defer close(onTheWay)
		buf := make([]byte, maxPacket)
		for {
			_, shape, _ := l.state()
			n, err := from.Read(buf[:shape.packet()])
			if err != nil {
				return
			}
			_, shape, _ = l.state() // It may have changed during the read.
			arrival, room := d.enqueue(shape, n)
			select {
			case onTheWay <- packet{bytes.Clone(buf[:n]), arrival}:
			case <-ctx.Done():
			}
			if !l.await(ctx, room) {
				return
			}
		}
	}()
	for p := range onTheWay {
		if !l.await(ctx, p.arrival) {
			return
		}
		d.bytes.Add(int64(len(p.data)))
		if _, err := to.Write(p.data); err != nil {
			return
		}
	}
	l.await(ctx, time.Now()) // A black hole swallows the close as well.
}

// await waits for a time and for the end of any black hole. It is false if the connection ended first.
func (l *Link) await(ctx context.Context, t time.Time) bool {
	if wait := time.Until(t); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	_, _, passing := l.state()
	select {
	case <-passing:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
