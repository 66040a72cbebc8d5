package envelope_test

import (
	"bytes"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

func TestABadPieceIsRefusedWithItsCause(t *testing.T) {
	const size = envelope.MaxBody + 5
	body := make([]byte, size)
	file := &envelope.Report{Key: "R.Z9591.NATIONAL.RADA.J.0010.0001.R001", Header: envelope.Header{
		Code: "J.0010.0001.R001", Centre: "BEFZ", FileName: "volume.bin", SendTime: "20270102080000.000",
	}}
	file.SetLarge(size, envelope.Digest(body))
	for want, spoil := range map[string]func(*amqp.Delivery){
		"":                       func(*amqp.Delivery) {},
		"not a number below 16":  func(d *amqp.Delivery) { d.Headers["LargePiece"] = "16" },
		"does not unpack":        func(d *amqp.Delivery) { d.Headers["LargePiece"] = "15" },
		"not a size above":       func(d *amqp.Delivery) { d.Headers["LargeSize"] = "17179869185" },
		"is not a SHA-256":       func(d *amqp.Delivery) { delete(d.Headers, "LargeSHA256") },
		"neither absent nor":     func(d *amqp.Delivery) { d.Headers["LargeEncoding"] = "gzip" },
		"bytes of its file, not": func(d *amqp.Delivery) { delete(d.Headers, "LargeEncoding") },
		"is no piece":            func(d *amqp.Delivery) { delete(d.Headers, "LargeSize") },
		"reserved for pieces":    func(d *amqp.Delivery) { d.RoutingKey = file.Key },
		"the body is empty":      func(d *amqp.Delivery) { d.RoutingKey, d.Body = file.Key, nil },
	} {
		sent, err := file.ReadPiece(bytes.NewReader(body), 3)
		if err != nil {
			t.Fatal(err)
		}
		p := sent.Publishing(envelope.Raw)
		d := &amqp.Delivery{RoutingKey: sent.Key, Headers: p.Headers, Body: p.Body}
		spoil(d)
		var part []byte
		piece, err := envelope.FromDelivery(d)
		if err == nil {
			part, err = piece.PieceBytes()
		}
		if want == "" && (err != nil || len(part) != envelope.PieceSize) ||
			want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
