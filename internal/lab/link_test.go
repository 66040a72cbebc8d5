package lab_test

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// echoOver returns a way to dial an echo server through the link.
func echoOver(t *testing.T, link *lab.Link) func() net.Conn {
	t.Helper()
	server, err := net.Listen("tcp", lab.Loopback(0))
	labtest.Must(t, err)
	t.Cleanup(func() { server.Close() })
	go func() {
		for {
			conn, err := server.Accept()
			if err != nil {
				return
			}
			go func() { defer conn.Close(); _, _ = io.Copy(conn, conn) }()
		}
	}()
	address := strings.TrimPrefix(link.Via("tcp://"+server.Addr().String()), "tcp://")
	return func() net.Conn {
		conn, err := net.Dial("tcp", address)
		labtest.Must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
}

func echo(conn net.Conn, size int, limit time.Duration) error {
	_ = conn.SetDeadline(time.Now().Add(limit))
	if _, err := conn.Write(make([]byte, size)); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, size))
	return err
}

func TestConnectionsShareOneBottleneck(t *testing.T) {
	t.Parallel()
	link := labtest.Link(t, lab.Shape{Rate: 2e6, RTT: 40 * time.Millisecond})
	dial := echoOver(t, link)
	began := time.Now()
	var all sync.WaitGroup
	for range 4 {
		conn := dial()
		all.Go(func() {
			if err := echo(conn, 25000, labtest.Patience); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if took, least := time.Since(began), (400+40+40)*time.Millisecond; took < least {
		t.Errorf("100 kB took %s, less than the %s that the rate, a handshake and a round trip need", took, least)
	}
	if link.Sent() != 100000 || link.Received() != 100000 {
		t.Errorf("counted %d up and %d down", link.Sent(), link.Received())
	}
}

func TestCutHangsUpAndBlackHoleSaysNothing(t *testing.T) {
	t.Parallel()
	link := labtest.Link(t, lab.Shape{})
	dial := echoOver(t, link)
	conn := dial()
	labtest.Must(t, echo(conn, 1, labtest.Patience))

	link.BlackHole()
	if err := echo(conn, 1, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("in a black hole: %v", err)
	}
	link.Restore()
	labtest.Must(t, echo(conn, 1, labtest.Patience))

	link.Cut()
	for _, c := range []net.Conn{conn, dial()} {
		_ = c.SetDeadline(time.Now().Add(labtest.Patience))
		if _, err := io.ReadAll(c); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("a connection outlived the cut")
		}
	}
	link.Restore()
	labtest.Must(t, echo(dial(), 1, labtest.Patience))
}

func TestParseShape(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]lab.Shape{
		"2mbit,40ms":     {Rate: 2e6, RTT: 40 * time.Millisecond},
		"1.5Mbit":        {Rate: 1.5e6},
		"600ms, 64kbit ": {Rate: 64e3, RTT: 600 * time.Millisecond},
	} {
		if got, err := lab.ParseShape(text); err != nil || got != want {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "2", "2mb", "0mbit", "-1s", "nanmbit", "2mbit,fast"} {
		if _, err := lab.ParseShape(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
