package downlink

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

const (
	// window is the most bundles under way. At a quiet time each holds one report.
	window = 256
	// windowBytes keeps few pieces of a large file on the link ahead of a new report.
	windowBytes = 2 << 20
	// stopWait bounds how long a clean stop waits for the bundles in hand.
	stopWait = 10 * time.Second
)

func (d Downlink) openQueue(s *broker.Session) (*broker.Consumer, error) {
	conn, err := s.Dial(d.National)
	if err != nil {
		return nil, err
	}
	from := broker.Subscription{Queue: d.Far.Down(d.Centre), Prefetch: window, MaxBytes: windowBytes}
	bundles, err := conn.Consume(from)
	if broker.IsNotFound(err) {
		err = fmt.Errorf("the national centre has no queue %s; it grants one with metctl subscribe --province %s",
			d.Far.Down(d.Centre), d.Centre)
	}
	return bundles, err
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
