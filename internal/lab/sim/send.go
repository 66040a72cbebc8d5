package sim

import (
	"cmp"
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	sendWindow = 1000
	batchCount = 100
	batchBytes = 1 << 20
)

// Load is a series of reports for a broker. Like an agent, it sends each again until it is confirmed.
type Load struct {
	Source Source
	Count  int
	Rate   float64 // a second; 0 is as fast as the broker confirms
	// Burst, if set, sends the reports of each such period together.
	Burst time.Duration
	// Enough, if set, ends the series early once it is true.
	Enough   func(sent int) bool
	Exchange string // X.OBS unless set
	// As, if set, gives the messages that stand for a report.
	As func(*envelope.Report) []broker.Message
	// Checker, if set, expects each report, and files its latency under Group.
	Checker *Checker
	Group   string
}

// Endpoint is the broker at an AMQP URL that the lab made.
func Endpoint(url string) (broker.Endpoint, error) {
	address, err := settings.ParseURL(url)
	return broker.Endpoint{URLs: settings.URLs{address}, Name: "simulated stations"}, err
}

// Message is a report as its station publishes it.
func Message(r *envelope.Report) broker.Message {
	return broker.Message{Exchange: lab.Exchange, Key: r.Key, Publishing: r.Publishing(envelope.Raw)}
}

// Send returns when the broker has confirmed every report.
func (l Load) Send(ctx context.Context, url string) error {
	endpoint, err := Endpoint(url)
	if err != nil {
		return err
	}
	s := sending{Load: l}
	err = broker.Retry(ctx, zerolog.Nop(), func(ctx context.Context) error {
		conn, err := endpoint.Dial(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		return s.session(ctx, conn)
	})
	return cmp.Or(err, context.Cause(ctx))
}

type sending struct {
	Load
	began       time.Time
	sent        int
	unconfirmed []broker.Message
}

func (s *sending) session(ctx context.Context, conn *broker.Conn) error {
	publisher, err := conn.Publisher(sendWindow)
	if err != nil {
		return err
	}
	if s.began.IsZero() {
		s.began = time.Now()
	}
	confirms := publisher.Publish(s.unconfirmed...)
	for {
		keep := sendWindow
		if s.finished() || conn.Err() != nil {
			keep = 0
		}
		for ; len(confirms) > keep; confirms, s.unconfirmed = confirms[1:], s.unconfirmed[1:] {
			if err := confirms[0].Wait(); err != nil {
				return err
			}
		}
		if keep == 0 {
			return conn.Err()
		}
		select {
		case <-time.After(time.Until(s.due())):
		case <-conn.Done():
			continue
		case <-ctx.Done():
			return ctx.Err()
		}
		batch := s.batch()
		s.unconfirmed = append(s.unconfirmed, batch...)
		confirms = append(confirms, publisher.Publish(batch...)...)
	}
}

func (s *sending) finished() bool { return s.sent == s.Count || s.Enough != nil && s.Enough(s.sent) }

// due is when the next report should leave. Latency counts from then, so a broker that stalls its sender gains nothing.
func (s *sending) due() time.Time {
	if s.Rate == 0 {
		return time.Now()
	}
	return s.began.Add(time.Duration(float64(s.sent) / s.Rate * float64(time.Second)).Truncate(s.Burst))
}

func (s *sending) batch() (batch []broker.Message) {
	for size := 0; len(batch) < batchCount && size < batchBytes && s.sent < s.Count; s.sent++ {
		due := s.due()
		if due.After(time.Now()) {
			break
		}
		r := s.Source(s.sent)
		if s.Checker != nil {
			s.Checker.Expect(r.FileName, r.Body, s.Group, due)
		}
		batch, size = append(batch, s.messages(r)...), size+len(r.Body)
	}
	return batch
}

func (l Load) messages(r *envelope.Report) []broker.Message {
	if l.As != nil {
		return l.As(r)
	}
	m := Message(r)
	m.Exchange = cmp.Or(l.Exchange, m.Exchange)
	return []broker.Message{m}
}
