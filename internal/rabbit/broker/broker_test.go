package broker_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

func endpoint(t *testing.T, urls ...string) (e broker.Endpoint) {
	t.Helper()
	labtest.Must(t, e.URLs.UnmarshalText([]byte(strings.Join(urls, ","))))
	return e
}

func declare(t *testing.T, vhost lab.Access, queue string, args amqp.Table) {
	t.Helper()
	_, err := labtest.Channel(t, vhost.AMQP).QueueDeclare(queue, true, false, false, false, args)
	labtest.Must(t, err)
}

func publisher(t *testing.T, e broker.Endpoint, window int) (*broker.Conn, *broker.Publisher) {
	t.Helper()
	conn, err := e.Dial(t.Context())
	labtest.Must(t, err)
	p, err := conn.Publisher(window)
	labtest.Must(t, err)
	return conn, p
}

func message(queue string, body string) broker.Message {
	return broker.Message{Key: queue, Publishing: amqp.Publishing{Body: []byte(body)}}
}

func TestAClientServesMoreExchangesThanItMayHaveChannels(t *testing.T) {
	t.Parallel()
	vhost := labtest.Vhost(t)
	declare(t, vhost, "all", nil)
	client, err := endpoint(t, vhost.AMQP+"?channel_max=8").Connect(t.Context(), 10)
	labtest.Must(t, err)
	var outcomes []broker.Outcome
	for i := range 20 {
		exchange := fmt.Sprint("x", i)
		labtest.Must(t, client.Attach("all", "", exchange))
		outcomes = append(outcomes, client.Publish(broker.Message{Exchange: exchange})...)
	}
	for _, outcome := range outcomes {
		labtest.Must(t, outcome.Wait())
	}
}

func TestEachPublishGetsItsOwnOutcome(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) {
		declare(t, vhost, "open", nil)
		declare(t, vhost, "full",
			amqp.Table{"x-queue-type": "classic", "x-max-length": 0, "x-overflow": "reject-publish"})
		_, p := publisher(t, endpoint(t, vhost.AMQP), 10)
		outcomes := map[string]error{"open": nil, "full": broker.ErrRefused, "none": broker.ErrUnroutable}
		var msgs []broker.Message
		for i := range 300 { // Many more than the window.
			msgs = append(msgs, message([]string{"open", "none", "none", "full"}[i%4], "same"))
		}
		for i, confirm := range p.Publish(msgs...) {
			if want := outcomes[msgs[i].Key]; !errors.Is(confirm.Wait(), want) {
				t.Fatalf("message %d: got %v, want %v", i, confirm.Wait(), want)
			}
		}
		if err := p.Send(message(strings.Repeat("k", 256), "")); err == nil || p.Err() != nil {
			t.Errorf("a long key gave %v, and left the publisher with %v", err, p.Err())
		}
		if err := p.Send(broker.Message{Exchange: "absent"}); !broker.IsNotFound(err) {
			t.Errorf("a missing exchange gave %v", err)
		}
	})
}

func TestARefusedPublisherMovesToANewChannelAndSettlesTheOld(t *testing.T) {
	t.Parallel()
	vhost := labtest.Vhost(t)
	declare(t, vhost, "open", nil)
	declare(t, vhost, "full", amqp.Table{"x-queue-type": "classic", "x-max-length": 0, "x-overflow": "reject-publish"})
	_, p := publisher(t, endpoint(t, labtest.Link(t, lab.Shape{RTT: 20 * time.Millisecond}).Via(vhost.AMQP)), 100)
	first := p.Channel()
	if err := p.Send(message("full", "")); !errors.Is(err, broker.ErrRefused) {
		t.Fatalf("got %v", err)
	}
	var confirms []*broker.Confirm
	labtest.Eventually(t, "the first channel to be closed", func() bool {
		confirms = append(confirms, p.Publish(message("open", ""))...)
		return first.IsClosed()
	})
	labtest.Must(t, errors.Join(broker.WaitAll(confirms), p.Send(message("open", "")), p.Err()))
}

func TestABlackHoleFailsWhatIsUnconfirmed(t *testing.T) {
	t.Parallel()
	vhost, link := labtest.Vhost(t), labtest.Link(t, lab.Shape{})
	declare(t, vhost, "q", nil)
	e := endpoint(t, link.Via(vhost.AMQP))
	e.Heartbeat = time.Second
	_, p := publisher(t, e, 10)
	link.BlackHole()
	if err := p.Send(message("q", strings.Repeat("x", 15<<20))); err == nil || errors.Is(err, broker.ErrRefused) {
		t.Errorf("got %v", err)
	}
}

func TestDialPassesOverDeadAndSilentAddresses(t *testing.T) {
	t.Parallel()
	vhost, silent := labtest.Vhost(t), labtest.Link(t, lab.Shape{})
	silent.BlackHole()
	conn, _ := publisher(t, endpoint(t, "amqp://"+lab.Loopback(lab.FreePort()), silent.Via(vhost.AMQP), vhost.AMQP), 1)
	if !strings.Contains(vhost.AMQP, conn.Address) {
		t.Errorf("connected to %s", conn.Address)
	}
}

func TestAWrongPasswordIsNamedButNotShown(t *testing.T) {
	t.Parallel()
	address, err := settings.ParseURL(labtest.Vhost(t).AMQP)
	labtest.Must(t, err)
	wrong := address.Reveal()
	wrong.User = url.UserPassword(wrong.User.Username(), "hunter2")
	_, err = endpoint(t, wrong.String()).Dial(t.Context())
	if err == nil || !strings.Contains(err.Error(), "check the user name and password") ||
		strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func take(t *testing.T, c *broker.Consumer, count int) (all []*amqp.Delivery) {
	t.Helper()
	for len(all) < count {
		more, err := c.Next(t.Context(), count-len(all))
		labtest.Must(t, err)
		all = append(all, more...)
	}
	return all
}

func TestOnlyWhatWasAckedIsGone(t *testing.T) {
	t.Parallel()
	vhost := labtest.Vhost(t)
	declare(t, vhost, "q", amqp.Table{"x-queue-type": "quorum"})
	e := endpoint(t, vhost.AMQP)
	for i := range 6 {
		labtest.Must(t, e.Send(t.Context(), message("q", fmt.Sprint(i))))
	}
	c, err := e.Consume(t.Context(), broker.Subscription{Queue: "q", Prefetch: 10})
	labtest.Must(t, err)
	d := take(t, c, 6)
	labtest.Must(t, errors.Join(c.Ack(d[2], d[4]), c.Ack(d[1], d[0])))
	c.Close()

	c, err = e.Consume(t.Context(), broker.Subscription{Queue: "q", Prefetch: 10})
	labtest.Must(t, err)
	if d = take(t, c, 2); string(d[0].Body)+string(d[1].Body) != "35" {
		t.Errorf("delivered again: %s and %s", d[0].Body, d[1].Body)
	}
}

func TestAConsumerReadsNoMoreThanItsBudget(t *testing.T) {
	t.Parallel()
	vhost := labtest.Vhost(t)
	declare(t, vhost, "q", nil)
	e := endpoint(t, vhost.AMQP)
	for range 12 {
		labtest.Must(t, e.Send(t.Context(), message("q", strings.Repeat("x", 1<<20))))
	}
	c, err := e.Consume(t.Context(), broker.Subscription{Queue: "q", Prefetch: 100, MaxBytes: 2 << 20})
	labtest.Must(t, err)
	held := take(t, c, 2)
	for {
		wait, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		more, _ := c.Next(wait, 100)
		cancel()
		if held = append(held, more...); len(more) == 0 {
			break
		}
	}
	if len(held) > 8 {
		t.Fatalf("it read %d MiB", len(held))
	}
	labtest.Must(t, c.Ack(held...))
	for range 12 - len(held) {
		labtest.Must(t, c.Ack(take(t, c, 1)...))
	}
}

// With no pacing, all of the large message would stand in the link's buffers ahead of the small one.
func TestAPacedConnectionLetsAnotherPass(t *testing.T) {
	t.Parallel()
	vhost, link := labtest.Vhost(t), labtest.Link(t, lab.Shape{Rate: 2_000_000, RTT: 40 * time.Millisecond})
	declare(t, vhost, "q", nil)
	e := endpoint(t, link.Via(vhost.AMQP))
	liveConn, live := publisher(t, e, 1)
	backlogConn, backlog := publisher(t, e, 1)
	_, err := backlogConn.YieldTo(liveConn, 60*time.Millisecond)
	labtest.Must(t, err)
	done := make(chan error)
	go func() { done <- backlog.Send(message("q", strings.Repeat("x", 600_000))) }()
	labtest.Eventually(t, "the large message to be under way", func() bool { return link.Sent() > 100_000 })
	labtest.Must(t, live.Send(message("q", "small")))
	labtest.Must(t, labtest.Receive(t, "its confirm", done))
	if d, _, err := labtest.Channel(t, vhost.AMQP).Get("q", true); err != nil || string(d.Body) != "small" {
		t.Errorf("first came %d bytes, %v", len(d.Body), err)
	}
}

func TestRetryNeverGivesUpUnlessStopped(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		start, final, attempts := time.Now(), errors.New("final"), 0
		err := broker.Retry(t.Context(), zerolog.New(&log), func(context.Context) error {
			if attempts++; time.Since(start) < 24*time.Hour {
				return fmt.Errorf("port %d is closed", attempts)
			}
			return broker.Stop(final)
		})
		if !errors.Is(err, final) || attempts < 24*3600/6 || strings.Count(log.String(), "\n") != 1 {
			t.Errorf("%v after %d attempts, with the log:\n%.500s", err, attempts, log.String())
		}
	})
}

func TestALinkIsTriedAgainSoonUnlessTheBrokerRefused(t *testing.T) {
	for failure, often := range map[error]bool{errors.New("no route"): true, amqp.ErrCredentials: false} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			tries := 0
			labtest.Must(t, broker.Retry(ctx, zerolog.Nop(), func(context.Context) error {
				tries++
				return broker.Soon(failure)
			}))
			if tries > 3*3600 != often {
				t.Errorf("%v: %d tries in an hour", failure, tries)
			}
		})
	}
}

func TestHeadersThatTheLibraryCannotReadDoNotKillTheConsumer(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) {
		declare(t, vhost, "q", amqp.Table{"x-queue-type": "quorum"})
		e := endpoint(t, vhost.AMQP)
		deep := amqp.Table{}
		for range 40 {
			deep = amqp.Table{"in": deep}
		}
		all := []amqp.Table{
			deep,
			{"many": make([]any, 9000)},
			{"long": strings.Repeat("x", 131_000)},
			{"plain": []any{"a", int32(1), amqp.Table{"b": 0.5}}},
		}
		for _, headers := range all {
			labtest.Must(t, e.Send(t.Context(), broker.Message{
				Key: "q",
				Publishing: amqp.Publishing{
					ContentType: "a",
					Headers:     headers,
					AppId:       "b",
					Body:        []byte("body"),
				},
			}))
		}
		c, err := e.Consume(t.Context(), broker.Subscription{Queue: "q", Prefetch: 10})
		labtest.Must(t, err)
		for i, d := range take(t, c, len(all)) {
			_, wrapped := d.Headers[broker.UnreadableHeader]
			if wrapped != (i < 3) || d.ContentType+d.AppId+string(d.Body) != "abbody" {
				t.Errorf("message %d: wrapped %t, with the body %q", i, wrapped, d.Body)
			}
		}
	})
}
