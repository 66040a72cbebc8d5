package envelope_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

func sealed(t *testing.T, name string, body []byte) *envelope.Report {
	t.Helper()
	r := &envelope.Report{Key: "R.58847", Body: body}
	r.Header = envelope.Header{Code: "Z.9999.9999.R001", Centre: "BEFZ", FileName: name}
	if err := r.Seal(time.Now()); err != nil {
		t.Fatal(err)
	}
	return r
}

func asBatch(body []byte) *amqp.Delivery {
	return &amqp.Delivery{RoutingKey: envelope.BatchKey, Headers: amqp.Table{"Form": "batch"}, Body: body}
}

func TestBatchesCarryEveryReportUnchanged(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var sent, got []*envelope.Report
	for i := range 300 {
		body := make([]byte, 1+random.IntN([]int{50, 5000, 2 * envelope.MaxBatch}[i%10/8+i%50/49]))
		_, _ = source.Read(body)
		r := sealed(t, fmt.Sprint([]string{"plain", "\xb8\xa3%41", "福\"州"}[i%3], i), body)
		if i%7 == 0 {
			r.Extra = amqp.Table{"note": "two\nlines", "nested": amqp.Table{"list": []any{amqp.Table{"n": 1.5}}}}
		}
		sent = append(sent, r)
	}
	for part, msg := range envelope.Batches(sent, (*envelope.Report).BatchLine) {
		reports, err := envelope.Unpack(&amqp.Delivery{Headers: msg.Headers, Body: msg.Body})
		if err != nil || len(reports) != len(part) || len(part) > 1 && len(msg.Body) > envelope.MaxBatch {
			t.Fatalf("%d of %d reports in %d bytes: %v", len(reports), len(part), len(msg.Body), err)
		}
		got = append(got, reports...)
	}
	if !reflect.DeepEqual(got, sent) {
		t.Error("the reports have changed")
	}
}

func TestAHeaderThatJSONCannotHoldBecomesText(t *testing.T) {
	r := sealed(t, "a", []byte("x"))
	r.Extra = amqp.Table{"reading": math.NaN()}
	got, err := envelope.Unpack(asBatch(append(r.BatchLine(), r.Body...)))
	if err != nil || got[0].Extra["reading"] != "NaN" {
		t.Errorf("%v, %v", got, err)
	}
}

func TestADamagedBatchNamesTheCause(t *testing.T) {
	r := sealed(t, "a", []byte("body"))
	sound := append(r.BatchLine(), r.Body...)
	for cause, body := range map[string][]byte{
		"report 1 of the batch: its line is not": nil,
		"report 2 of the batch: its line is not": append(bytes.Clone(sound), "rest"...),
		"has no size":                            []byte("{}\n"),
		"its size is 4, but 3 bytes follow":      sound[:len(sound)-1],
		"its size is -1":                         []byte(`{"size":-1}`),
		"wrong digest":                           append(r.BatchLine(), "bodY"...),
	} {
		if _, err := envelope.Unpack(asBatch(body)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}
