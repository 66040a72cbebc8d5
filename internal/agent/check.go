package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/outbox"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/catalog"
)

const (
	checkWait  = 10 * time.Second
	clockSlack = 30 * time.Second
	leastFree  = 100 << 20
)

// A Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

type checker struct {
	Settings
	report func(Finding)
}

// Check tries each thing that the agent needs, in order, and reports as it goes. It sends no report.
func Check(ctx context.Context, s Settings, report func(Finding)) {
	c := checker{s, report}
	_, catalogErr := catalog.Load(s.Catalog)
	endpoint, tlsErr := s.endpoint()
	valid := c.note("settings", "sending "+s.route(), cmp.Or(s.Validate(), catalogErr, tlsErr),
		`correct the setting, or run "station-client init"`)
	if !valid {
		return
	}
	for _, folder := range s.Watch {
		c.note("folder", folder, listable(folder), "correct the name, connect the drive, or let this account read it")
	}
	err := writable(s.State)
	c.note("state", fmt.Sprintf("%s, %s free", s.State, humanize.IBytes(spool.FreeBytes(s.State))), err,
		"make room on its disk, or let this account write there")
	if !s.Database.IsZero() {
		c.note("database", s.Database.String(), outbox.Check(ctx, s.Database),
			"see that PostgreSQL runs, and that the account may read, update and delete in metrelay_outbox")
	}
	for _, address := range s.Broker {
		endpoint.URLs = settings.URLs{address}
		if c.reach(ctx, endpoint) {
			c.logIn(ctx, endpoint)
		}
	}
	c.clock(ctx, endpoint.TLS)
}

func (c checker) note(check, detail string, err error, remedy string) bool {
	if err != nil {
		c.report(Finding{Check: check, Detail: err.Error(), Remedy: remedy})
	} else {
		c.report(Finding{Check: check, OK: true, Detail: detail})
	}
	return err == nil
}

func listable(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	if _, err = folder.ReadDir(1); errors.Is(err, io.EOF) {
		err = nil
	}
	return errors.Join(err, folder.Close())
}

func writable(folder string) error {
	if err := settings.MakePrivateDir(folder); err != nil {
		return err
	}
	if free := spool.FreeBytes(folder); free < leastFree {
		return fmt.Errorf("%s has only %s free", folder, humanize.IBytes(free))
	}
	probe, err := os.CreateTemp(folder, "check")
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// reach takes the steps below AMQP one by one, since each has its own remedy.
func (c checker) reach(ctx context.Context, endpoint broker.Endpoint) bool {
	ctx, cancel := context.WithTimeout(ctx, checkWait)
	defer cancel()
	uri, err := amqp.ParseURI(endpoint.URLs[0].Reveal().String())
	if err != nil {
		return c.note("address", "", fmt.Errorf("%s is not a broker's address", endpoint.URLs),
			"write it as amqp://user:password@host:5672")
	}
	found, err := net.DefaultResolver.LookupHost(ctx, uri.Host)
	resolved := c.note("name lookup", fmt.Sprint(uri.Host, " is ", found), err,
		"check the name's spelling and this PC's DNS server, or use the IP address")
	if !resolved {
		return false
	}
	address := net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	reached := c.note("TCP", address+" answers", err,
		"check the cable, the port and any firewall; then ask the provincial centre whether its broker is up")
	if !reached {
		return false
	}
	defer func() { _ = conn.Close() }()
	if uri.Scheme != "amqps" {
		return true
	}
	config := endpoint.TLS.Clone()
	config.ServerName = uri.Host
	return c.note("TLS", "the certificate is trusted and is for "+uri.Host,
		tls.Client(conn, config).HandshakeContext(ctx), "set tls.ca to the centre's certificate, "+
			"use the name and port that the centre gave, and see that this PC's date is right")
}

func (c checker) logIn(ctx context.Context, endpoint broker.Endpoint) {
	ctx, cancel := context.WithTimeout(ctx, 2*checkWait)
	defer cancel()
	conn, err := endpoint.Dial(ctx)
	if !c.note("login", "accepted", err, "ask the provincial centre for the address, user name and password") {
		return
	}
	defer conn.Close()
	// The broker checks a publish at once, and the rollback keeps it from every queue.
	err = conn.Do(func(ch *amqp.Channel) error {
		closed := ch.NotifyClose(make(chan *amqp.Error, 1))
		key := envelope.RoutingKey(c.Sender, "NATIONAL", "OTHER", catalog.Unidentified)
		if err := ch.Tx(); err != nil {
			return err
		}
		err := cmp.Or(ch.Publish(c.Exchange, key, false, false, amqp.Publishing{}), ch.TxRollback())
		if err != nil && ch.IsClosed() {
			if reason := <-closed; reason != nil {
				return reason
			}
		}
		return err
	})
	c.note("permission", c.Sender+" may publish to "+c.Exchange, err,
		"sender must be the name that the provincial centre enrolled, and exchange one that it has")
}

// clock compares with an HTTP server's date, since AMQP does not tell the time.
func (c checker) clock(ctx context.Context, config *tls.Config) {
	now := time.Now().UTC().Format("2006-01-02 15:04:05 UTC")
	if c.Server.IsZero() {
		c.note("clock", "it reads "+now+"; not compared, as that needs --server with the relay's HTTP address", nil, "")
		return
	}
	theirs, err := httpDate(ctx, c.Server, config)
	if err != nil {
		c.note("clock", "", err, "correct the setting server, which is used for this check alone")
		return
	}
	if off := time.Since(theirs).Round(time.Second); off.Abs() > clockSlack {
		err = fmt.Errorf("it reads %s, which is %s off the province's", now, off)
	}
	c.note("clock", "it agrees with the province's", err,
		"set this PC's time and time zone; reports are sent whatever it reads")
}

func httpDate(ctx context.Context, server settings.URL, config *tls.Config) (time.Time, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, server.Reveal().String(), nil)
	if err != nil {
		return time.Time{}, fmt.Errorf("%s is not an HTTP address", server)
	}
	response, err := (&http.Client{Timeout: checkWait, Transport: &http.Transport{TLSClientConfig: config}}).Do(request)
	if err != nil {
		return time.Time{}, err
	}
	_ = response.Body.Close()
	return http.ParseTime(response.Header.Get("Date"))
}
