// Package consumer reads reports from a subscription's queue, in any form. It reconnects by itself, and
// acknowledges a message only once the caller has stored all its reports.
//
// Delivery is at least once, and order is not promised. [envelope.Report.Observation] and
// [envelope.Report.Version] tell a repeat from a correction.
package consumer

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/join"
)

const (
	defaultMaxReports = 256
	// mostReports keeps the prefetch, which is twice MaxReports, within AMQP's 16 bits.
	mostReports = 10_000
	// stopWait is how long the reports in hand may take after a stop, so that a clean stop makes no repeats.
	stopWait = 10 * time.Second
)

// ErrUnreadable is in the error of [Consumer.Run] when a message cannot be read and Unreadable is not set.
var ErrUnreadable = errors.New("a message cannot be read")

// A Consumer says which queue to read, and how. Broker and Queue are required.
type Consumer struct {
	// Broker is amqp://user:password@host:5672/vhost, or the same with amqps. Several addresses of one broker have
	// commas between them, the preferred first. No error or log line shows a password.
	Broker string
	// TLS serves amqps addresses; nil trusts the system's authorities.
	TLS *tls.Config
	// Queue is the subscription's queue, such as Q.OBS.TO.FLOOD.
	Queue string
	// Name is how the broker lists the connection.
	Name string
	// MaxReports is the most reports in a group: 256 by default, and up to 10,000. A group never waits to fill.
	// Twice as many messages are fetched ahead, or as many as fit in 16 MiB.
	MaxReports int
	// Unreadable keeps a message that is no report, or a batch that is damaged anywhere. None of that batch's
	// reports are given to the [StoreFunc]. Return nil once the message is durable, and it is acknowledged; after an
	// error Unreadable is called again. Do not acknowledge the message yourself.
	//
	// If Unreadable is nil, such a message stays in the queue and Run returns [ErrUnreadable].
	Unreadable func(ctx context.Context, message *amqp.Delivery, reason error) error
	// JoinFolder and StoreFile are for a subscription that was made with --large. The pieces of large files are synced
	// to that folder, and acknowledged, as they come. Give each queue a folder of its own.
	JoinFolder string
	StoreFile  StoreFileFunc
	// Log gets each connection, and each failure that is tried again. The default is [slog.Default].
	Log *slog.Logger
}

// A StoreFunc takes a group of one or more reports, and returns nil once all are durable. After an error it is
// given them again, with growing pauses, and later reports wait. So it must put aside a report that it can never
// take, and count it as stored.
//
// Calls come one at a time. The function may keep the reports, but must not change them before it succeeds.
// ctx ends when the connection is lost, or ten seconds after Run's own context has ended.
type StoreFunc func(ctx context.Context, reports []*envelope.Report) error

// A PartialError is what a [StoreFunc] returns when the first reports of a group are durable, and the next is not.
// Only the rest are given again.
type PartialError struct {
	// Stored counts the durable reports, from the first on.
	Stored int
	// Err says why the next is not.
	Err error
}

func (e *PartialError) Error() string { return fmt.Sprint(e.Err) }

func (e *PartialError) Unwrap() error { return e.Err }

// Run gives the queue's reports to store until ctx ends, and then returns nil. It waits out every failure of the
// broker, of the link and of store. It returns an error only for a wrong setting, and [ErrUnreadable].
func (c Consumer) Run(ctx context.Context, store StoreFunc) error {
	switch {
	case c.Broker == "":
		return errors.New("no broker is set: give Broker, such as amqp://user:password@host:5672")
	case c.Queue == "":
		return errors.New("no queue is set: give Queue, such as Q.OBS.TO.FLOOD")
	case c.MaxReports < 0 || c.MaxReports > mostReports:
		return fmt.Errorf("MaxReports is %d: give 1 to %d, or 0 for the default", c.MaxReports, mostReports)
	case (c.JoinFolder == "") != (c.StoreFile == nil):
		return errors.New("JoinFolder and StoreFile go together: set both, or neither")
	}
	c.MaxReports = cmp.Or(c.MaxReports, defaultMaxReports)
	c.Log = cmp.Or(c.Log, slog.Default())
	r := &reader{
		options: c, store: store, retryLog: warningsTo(c.Log),
		endpoint: broker.Endpoint{TLS: c.TLS, Name: c.Name},
	}
	if err := r.endpoint.URLs.UnmarshalText([]byte(c.Broker)); err != nil {
		return fmt.Errorf("the setting Broker: %w", err)
	}
	if c.StoreFile != nil {
		r.files = &finisher{
			folder: &join.Folder{Dir: c.JoinFolder}, store: c.StoreFile, log: c.Log,
			completed: make(chan struct{}, 1), complained: map[string]time.Time{}, own: map[string]*attempts{},
		}
		var finishing sync.WaitGroup
		defer finishing.Wait()
		running, stop := context.WithCancel(ctx)
		defer stop()
		finishing.Go(func() {
			work, cancel := broker.Grace(running, stopWait)
			defer cancel()
			r.files.run(running, work)
		})
	}
	return broker.Retry(ctx, r.retryLog, r.session)
}

// warningsTo passes on what [broker.Retry] logs, which is only warnings.
func warningsTo(log *slog.Logger) zerolog.Logger {
	warn := func(_ *zerolog.Event, _ zerolog.Level, text string) { log.Warn(text) }
	return zerolog.New(io.Discard).Hook(zerolog.HookFunc(warn))
}
