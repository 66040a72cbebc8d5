package quarantine

import (
	"errors"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestOnlyAServersOwnHeadersAreBelieved(t *testing.T) {
	msg, rejection := Quarantine{
		From: "other",
	}.Reject(
		&amqp.Delivery{Exchange: "X.OBS", RoutingKey: "R.1"},
		errors.New("empty"),
	)
	q := Quarantine{From: "intake"}
	if item := q.itemOf(
		&amqp.Delivery{Headers: msg.Headers},
	); item.Queue != "other" || item.ID != rejection.ID ||
		item.Key != "R.1" {
		t.Errorf("from a server: %+v", item)
	}
	item := q.itemOf(&amqp.Delivery{Exchange: "X.OBS", RoutingKey: "Z.1", Headers: msg.Headers})
	if item.Queue != "intake" || item.ID == rejection.ID || item.Key != "Z.1" || item.Reason == "empty" ||
		!item.Time.IsZero() {
		t.Errorf("from a sender: %+v", item)
	}
}
