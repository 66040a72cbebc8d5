package downlink

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/topology"
)

const (
	// window is the most bundles under way. At a quiet time each holds one report.
	window = 256
	// Of pieces, the link holds what the slowest link carries in a round trip and in pieceQueueing more. So on a link
	// of 2 Mbit/s or more, a report waits behind them for pieceQueueing at most.
	slowestLink   = 250_000 // bytes a second
	pieceQueueing = 150 * time.Millisecond
	// stopWait bounds how long a clean stop waits for the bundles in hand.
	stopWait = 10 * time.Second
)

func (d Downlink) openQueue(s *broker.Session) (*broker.Consumer, error) {
	conn, err := s.Dial(d.National)
	if err != nil {
		return nil, err
	}
	bundles, err := conn.Consume(broker.Subscription{Queue: d.Far.Down(d.Centre), Prefetch: window})
	if broker.IsNotFound(err) {
		err = fmt.Errorf("the national centre has no queue %s; it grants one with metctl subscribe --province %s",
			d.Far.Down(d.Centre), d.Centre)
	}
	return bundles, err
}

// fetchPieces is one session of fetching the pieces of large files.
func (d Downlink) fetchPieces(ctx context.Context) error {
	s := broker.NewSession(ctx, stopWait)
	return s.Run(func() error {
		conn, err := s.Dial(d.National)
		if err != nil {
			return err
		}
		const tripsToOpenAndClose = 2
		began := time.Now()
		err = conn.Do(func(*amqp.Channel) error { return nil })
		onLink := time.Since(began)/tripsToOpenAndClose + pieceQueueing
		if err := cmp.Or(err, conn.LimitIncoming(int(slowestLink*onLink.Seconds()))); err != nil {
			return err
		}
		queue := d.Far.Down(d.Centre) + topology.PiecesSuffix
		pieces, err := conn.Consume(broker.Subscription{Queue: queue, Prefetch: 2})
		if err != nil {
			return err
		}
		d.Alarms.Clear("downlink", d.piecesSubject())
		return d.fetch(s, pieces)
	})
}

// fetch lets go of a bundle at the national centre once the province's broker has stored it.
func (d Downlink) fetch(s *broker.Session, bundles *broker.Consumer) error {
	conn, err := s.Dial(d.Local)
	if err != nil {
		return err
	}
	publisher, err := conn.Publisher(window)
	if err != nil {
		return err
	}
	for {
		deliveries, err := bundles.Next(s.Taking, window)
		if err != nil {
			return err
		}
		var messages []broker.Message
		for _, delivery := range deliveries {
			if delivery.Type != messageType {
				messages = append(messages,
					broker.Message{Key: d.Names.Remote, Publishing: bundle.Publishing(delivery.Body)})
			} else if err := d.keepAnswer(delivery.Body); err != nil {
				return err
			}
		}
		if err := broker.WaitAll(publisher.Publish(messages...)); err != nil {
			return err
		}
		if err := bundles.Ack(deliveries...); err != nil {
			return err
		}
	}
}

func (d Downlink) keepAnswer(body []byte) error {
	var answer Answer
	if err := json.Unmarshal(body, &answer); err != nil {
		d.Log.Warn().Msgf("the national centre's answer cannot be read: %v", err)
		return nil
	}
	return record.Save(d.Records, answerKind, envelope.National, answer)
}
