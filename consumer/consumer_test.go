package consumer_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/consumer"
	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// A queue is Q on a virtual host of its own, with a consumer's settings for it.
type queue struct {
	t        *testing.T
	vhost    lab.Access
	ch       *amqp.Channel
	consumer consumer.Consumer
}

func newQueue(t *testing.T) *queue {
	t.Helper()
	vhost := labtest.Vhost(t)
	ch := labtest.Channel(t, vhost.AMQP)
	_, err := ch.QueueDeclare("Q", true, false, false, false, nil)
	labtest.Must(t, err)
	labtest.Must(t, ch.QueueBind("Q", "#", "amq.topic", false, nil))
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	return &queue{t: t, vhost: vhost, ch: ch, consumer: consumer.Consumer{Broker: vhost.AMQP, Queue: "Q", Log: log}}
}

func report(name string) *envelope.Report {
	return &envelope.Report{Key: "R.58847", Body: []byte("body;\n" + name), Header: envelope.Header{
		Code: "A.0001.0044.R001", Centre: "BEFZ", FileName: name,
		OTime: "20270102080000", SendTime: "20270102080001.000",
	}}
}

func batch(names ...string) amqp.Publishing {
	var reports []*envelope.Report
	for _, name := range names {
		reports = append(reports, report(name))
	}
	for _, message := range envelope.Batches(reports, (*envelope.Report).BatchLine) {
		return message
	}
	return amqp.Publishing{}
}

func (q *queue) publish(messages ...amqp.Publishing) {
	for _, message := range messages {
		key := "R.58847"
		if message.Headers["Form"] == string(envelope.Batch) {
			key = envelope.BatchKey
		}
		labtest.Must(q.t, q.ch.Publish("amq.topic", key, false, false, message))
	}
}

// start runs the consumer until stop is called, or the test ends.
func (q *queue) start(store consumer.StoreFunc) (stop func()) {
	ctx, cancel := context.WithCancel(q.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- q.consumer.Run(ctx, store) }()
	stop = sync.OnceFunc(func() {
		cancel()
		labtest.Must(q.t, <-ended)
	})
	q.t.Cleanup(stop)
	return stop
}

// holds waits until the consumer is gone, and the queue has so many messages.
func (q *queue) holds(messages int) {
	q.t.Helper()
	labtest.Eventually(q.t, "the queue's length", func() bool {
		state, err := q.vhost.Queue("Q")
		return err == nil && state.Consumers == 0 && state.Messages == messages
	})
}

// A store notes the names of the reports that it takes.
type store chan string

func (s store) take(_ context.Context, reports []*envelope.Report) error {
	for _, r := range reports {
		if bytes.Equal(r.Body, report(r.FileName).Body) {
			s <- r.FileName
		} else {
			s <- "wrong bytes in " + r.FileName
		}
	}
	return nil
}

func (s store) gets(t *testing.T, names ...string) {
	t.Helper()
	for _, want := range names {
		if got := labtest.Receive(t, want, s); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestEveryFormIsReadInGroupsOfLimitedSize(t *testing.T) {
	t.Parallel()
	q, stored := newQueue(t), make(store, 100)
	q.consumer.MaxReports = 2
	q.publish(report("a").Publishing(envelope.Raw), batch("b", "\xb8\xa3", "c", "d", "e"),
		report("f").Publishing(envelope.CTS2), batch("g"))
	stop := q.start(func(ctx context.Context, reports []*envelope.Report) error {
		if len(reports) < 1 || len(reports) > 2 {
			t.Errorf("a group has %d reports", len(reports))
		}
		return stored.take(ctx, reports)
	})
	stored.gets(t, "a", "b", "\xb8\xa3", "c", "d", "e", "f", "g")
	stop()
	q.holds(0)
}

func TestWhatIsNotStoredComesAgainAndStaysInTheQueue(t *testing.T) {
	t.Parallel()
	full := errors.New("the disk is full")
	for name, failure := range map[string]error{
		"an error": full, "an impossible count": &consumer.PartialError{Stored: 3, Err: full},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			q, tried, stored := newQueue(t), make(store, 1000), make(store, 100)
			q.publish(batch("a", "b"))
			stop := q.start(func(ctx context.Context, reports []*envelope.Report) error {
				return errors.Join(tried.take(ctx, reports), failure)
			})
			tried.gets(t, "a", "b", "a", "b")
			stop()
			q.holds(1)
			q.start(stored.take)
			stored.gets(t, "a", "b")
		})
	}
}

func TestOnlyTheRestOfAPartlyStoredGroupComesAgain(t *testing.T) {
	t.Parallel()
	q, stored := newQueue(t), make(store, 100)
	q.publish(batch("a", "b", "c"), batch("d"))
	stop := q.start(func(ctx context.Context, reports []*envelope.Report) error {
		_ = stored.take(ctx, reports[:1])
		return &consumer.PartialError{Stored: 1, Err: errors.New("one is enough")}
	})
	stored.gets(t, "a", "b", "c", "d")
	stop()
	q.holds(0)
}

func TestAfterACutABatchGoesOnFromTheNextAddress(t *testing.T) {
	t.Parallel()
	q, stored := newQueue(t), make(store, 100)
	link := labtest.Link(t, lab.Shape{})
	q.consumer.Broker = link.Via(q.vhost.AMQP) + "," + labtest.Link(t, lab.Shape{}).Via(q.vhost.AMQP)
	q.consumer.MaxReports = 1
	q.publish(batch("a", "b", "c"))
	cut := false
	stop := q.start(func(ctx context.Context, reports []*envelope.Report) error {
		if reports[0].FileName == "b" && !cut {
			cut = true
			link.Cut()
			<-ctx.Done()
			return ctx.Err()
		}
		return stored.take(ctx, reports)
	})
	stored.gets(t, "a", "b", "c")
	stop()
	q.holds(0)
}

func damagedBatch() amqp.Publishing {
	message := batch("x", "y")
	message.Body = message.Body[:len(message.Body)-1]
	return message
}

func TestADamagedBatchIsKeptWholeAndTheOthersGoOn(t *testing.T) {
	t.Parallel()
	q, stored := newQueue(t), make(store, 100)
	damaged := damagedBatch()
	q.publish(batch("a"), damaged, batch("b"))
	attempts := 0
	q.consumer.Unreadable = func(_ context.Context, message *amqp.Delivery, reason error) error {
		if !bytes.Equal(message.Body, damaged.Body) || !strings.Contains(reason.Error(), "report 2") {
			t.Errorf("got %q, because %v", message.Body, reason)
		}
		attempts++
		if attempts == 1 {
			return errors.New("the disk is full")
		}
		stored <- "kept"
		return nil
	}
	stop := q.start(stored.take)
	stored.gets(t, "a", "kept", "b")
	stop()
	q.holds(0)
}

func TestByDefaultAnUnreadableMessageEndsTheRunAndStays(t *testing.T) {
	t.Parallel()
	q, stored := newQueue(t), make(store, 100)
	q.publish(batch("a"), damagedBatch(), batch("b"))
	ended := make(chan error, 1)
	go func() { ended <- q.consumer.Run(t.Context(), stored.take) }()
	if err := labtest.Receive(t, "the end", ended); !errors.Is(err, consumer.ErrUnreadable) {
		t.Fatalf("got %v", err)
	}
	stored.gets(t, "a")
	q.holds(2)
}

func TestWrongSettingsAreRefusedWithoutThePassword(t *testing.T) {
	t.Parallel()
	for _, c := range []consumer.Consumer{
		{Queue: "Q"},
		{Broker: "amqp://user:secret@localhost"},
		{Broker: "amqp://user:secret@localhost", Queue: "Q", MaxReports: -1},
		{Broker: "amqp://user:secret/@localhost", Queue: "Q"},
		{Broker: "http://user:secret@localhost", Queue: "Q"},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		cancel() // Nothing is dialled, even if a setting is let through.
		if err := c.Run(ctx, make(store).take); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", c.Broker, err)
		}
	}
}

// A logged channel gets each line of a log.
type logged chan string

func (l logged) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestARefusedLoginIsLoggedWithoutThePassword(t *testing.T) {
	t.Parallel()
	q, lines := newQueue(t), make(logged, 100)
	_, host, _ := strings.Cut(q.vhost.AMQP, "@")
	q.consumer.Broker = "amqp://nobody:secret@" + host
	q.consumer.Log = slog.New(slog.NewTextHandler(lines, nil))
	q.start(make(store).take)
	line := labtest.Receive(t, "a warning", lines)
	if !strings.Contains(line, "refused the login") || strings.Contains(line, "secret") {
		t.Errorf("got %s", line)
	}
}
