package subscribers

import (
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestASendersExpirationDoesNotReachASubscribersQueue(t *testing.T) {
	s := national(t)
	r := reports("BEFZ", 0, 1)[0]
	message := r.Publishing(envelope.Raw)
	message.Expiration, message.AppId = "600000", "sender"
	ch := labtest.Channel(t, s.AMQP)
	labtest.Must(t, ch.Publish("X.OBS", r.Key, false, false, message))
	copies, err := ch.Consume("Q.OBS.TO.MICAPS", "", true, false, false, false, nil)
	labtest.Must(t, err)
	if got := labtest.Receive(t, "the report", copies); got.Expiration != "" || got.AppId != "sender" {
		t.Errorf("the copy has the expiration %q and the app_id %q", got.Expiration, got.AppId)
	}
}
