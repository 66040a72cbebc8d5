package agent

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"time"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// Commands reach the agent over loopback TCP, which every Windows has. The control file, in the state folder, holds
// the address and a secret for each side, so whoever can read that folder may use the agent, and no one else.
const (
	controlFile = "control"
	// controlFormat changes with the Desk's methods, since a new command may meet an agent that was not restarted.
	controlFormat = 2
	greetingWait  = 5 * time.Second
)

func (a *agent) serve(ctx context.Context) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("listen for commands: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	server := rpc.NewServer()
	if err := server.Register(&Desk{a}); err != nil {
		return err
	}
	ask, answer := rand.Text(), rand.Text()
	path := filepath.Join(a.State, controlFile)
	_ = os.Remove(path) // another account may have left it
	defer func() { _ = os.Remove(path) }()
	// On a full disk the agent still sends what it has, which makes room.
	for os.WriteFile(path, fmt.Appendln(nil, controlFormat, listener.Addr(), ask, answer), 0o600) != nil &&
		broker.Sleep(ctx, time.Second) {
		a.log.Debug().Msg("cannot write the control file")
	}
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			broker.Sleep(ctx, time.Second)
			continue
		}
		go func() {
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			if expect(conn, ask) == nil {
				_, _ = io.WriteString(conn, answer) // if it fails, so does the next read
				server.ServeConn(conn)
			}
			_ = conn.Close()
		}()
	}
	return nil
}

func expect(conn net.Conn, secret string) error {
	got := make([]byte, len(secret))
	_ = conn.SetReadDeadline(time.Now().Add(greetingWait))
	if _, err := io.ReadFull(conn, got); err != nil || subtle.ConstantTimeCompare(got, []byte(secret)) != 1 {
		return errors.New("the other side is not this state folder's")
	}
	return conn.SetReadDeadline(time.Time{})
}

// dialDesk fails if no agent is running on the state folder.
func dialDesk(state string) (*rpc.Client, error) {
	text, err := os.ReadFile(filepath.Join(state, controlFile))
	if err != nil {
		return nil, err
	}
	var format int
	var address, ask, answer string
	if _, err := fmt.Sscanln(string(text), &format, &address, &ask, &answer); err != nil || format != controlFormat {
		return nil, errors.New("the running agent is of another version")
	}
	conn, err := net.DialTimeout("tcp", address, greetingWait)
	if err != nil {
		return nil, err
	}
	_, _ = io.WriteString(conn, ask) // if it fails, so does the read
	if err := expect(conn, answer); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return rpc.NewClient(conn), nil
}

// isHangUp tells an agent that has gone from one that answered with an error.
func isHangUp(err error) bool {
	_, answered := errors.AsType[rpc.ServerError](err)
	return err != nil && !answered
}
