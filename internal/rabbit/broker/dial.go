// Package broker is the only code that connects to RabbitMQ by AMQP. It holds
// the one reconnect loop ([Retry]), confirm window ([Publisher]) and consumer
// ([Consumer]).
//
// Work is written as a session: dial, work until something fails, return the
// error. Retry starts the next session, and the broker hands out again whatever
// the last one left unacknowledged.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/time/rate"

	"github.com/metrelay/metrelay/internal/program/settings"
)

const (
	defaultHeartbeat = 10 * time.Second
	// headStart is how long an address is tried alone before the next is tried beside it.
	headStart = time.Second
)

// An Endpoint is a broker and how to reach it.
type Endpoint struct {
	// URLs are its addresses, the preferred first.
	URLs settings.URLs
	// TLS serves amqps addresses; nil trusts the system's authorities.
	TLS *tls.Config
	// Name is how the broker lists the connection.
	Name string
	// Heartbeat defaults to 10 s. Either side gives the other up after two to three of them.
	Heartbeat time.Duration
	// Limit, if set, caps the bytes a second that all its connections send together.
	Limit *rate.Limiter
}

// Dial connects to the first address that answers. The connection is closed
// when ctx ends.
func (e Endpoint) Dial(ctx context.Context) (*Conn, error) {
	if len(e.URLs) == 0 {
		return nil, Stop(errors.New("no broker is set: give --broker amqp://user:password@host:5672"))
	}
	type attempt struct {
		conn *Conn
		err  error
	}
	results, decided := make(chan attempt), make(chan struct{})
	defer close(decided)
	var errs []error
	for started := 0; len(errs) < len(e.URLs); {
		var next <-chan time.Time
		if started < len(e.URLs) {
			go func(u settings.URL) {
				conn, err := e.dial(ctx, u.Reveal())
				select {
				case results <- attempt{conn, err}:
				case <-decided:
					if err == nil {
						conn.Close()
					}
				}
			}(e.URLs[started])
			started, next = started+1, time.After(headStart)
		}
		select {
		case result := <-results:
			if result.err == nil {
				return result.conn, nil
			}
			errs = append(errs, result.err)
		case <-next:
		}
	}
	return nil, errors.Join(errs...)
}

func (e Endpoint) dial(ctx context.Context, u *url.URL) (*Conn, error) {
	heartbeat := cmp.Or(e.Heartbeat, defaultHeartbeat)
	life, end := context.WithCancelCause(ctx)
	sock := &socket{life: life, silence: 2*heartbeat + time.Second, limit: e.Limit}
	abort := func() bool { return false }
	var frames *screen
	config := amqp.Config{
		Heartbeat:  heartbeat,
		Properties: amqp.Table{"product": "metrelay", "connection_name": cmp.Or(e.Name, "metrelay")},
		Dial: func(network, address string) (net.Conn, error) {
			tcp, err := (&net.Dialer{Timeout: sock.silence}).DialContext(life, network, address)
			if err != nil {
				return nil, err
			}
			sock.Conn = tcp
			abort = context.AfterFunc(life, func() { _ = tcp.Close() })
			if u.Scheme == "amqp" {
				frames = newScreen(sock)
				return frames, nil
			}
			config := cmp.Or(e.TLS, &tls.Config{MinVersion: tls.VersionTLS12}).Clone()
			config.ServerName = u.Hostname()
			secure := tls.Client(sock, config)
			frames = newScreen(secure)
			return frames, secure.Handshake()
		},
	}
	plain := *u // TLS is made above, since the screen must stand between it and the library.
	if u.Scheme == "amqps" {
		plain.Scheme, plain.Host = "amqp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "5671"))
	}
	connection, err := amqp.DialConfig(plain.String(), config)
	// The library drops a failure that comes before its first write, as the refusal of a TLS 1.3 client may.
	if errors.Is(err, amqp.ErrClosed) && frames.failure.Load() != nil {
		err = *frames.failure.Load()
	}
	if err != nil {
		end(err)
		return nil, explainDial(u, err)
	}
	abort()
	return newConn(connection, sock, u.Host, end), nil
}

func explainDial(u *url.URL, err error) error {
	switch {
	case errors.Is(err, amqp.ErrCredentials): // Also what a link that drops mid-handshake gives, so never final.
		return fmt.Errorf("the broker at %s refused the login of %q; check the user name and password: %w",
			u.Host, u.User.Username(), err)
	case errors.Is(err, amqp.ErrVhost):
		return fmt.Errorf("the broker at %s did not let %q into the virtual host in its address, "+
			"or the link failed just then: %w", u.Host, u.User.Username(), err)
	default:
		return fmt.Errorf("cannot reach the broker at %s: %w", u.Host, err)
	}
}
