package envelope

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"
)

func sealed(t testing.TB) *Report {
	t.Helper()
	r := &Report{
		Header: Header{
			Sender:   "58847",
			Station:  "58847",
			Centre:   "BEFZ",
			Code:     "A.0001.0044.R001",
			OTime:    "20270102080000",
			FileName: "a,b;c=d%2C 观测.bin",
		},
		Key:  "R.58847.NATIONAL.SURF.A.0001.0044.R001",
		Body: []byte("Ver=not a prefix;BUFR\x00;7777"),
	}
	if err := r.Seal(time.Now()); err != nil {
		t.Fatal(err)
	}
	return r
}

func delivered(key string, p amqp.Publishing) *amqp.Delivery {
	return &amqp.Delivery{
		RoutingKey:  key,
		Headers:     p.Headers,
		MessageId:   p.MessageId,
		Body:        p.Body,
		ContentType: p.ContentType,
		Priority:    p.Priority,
	}
}

func TestBothFormsGiveTheSameReportBack(t *testing.T) {
	for _, form := range []Form{Raw, CTS2} {
		r := sealed(t)
		r.Extra, r.Properties = amqp.Table{
			"QC":    "a=b,c",
			"Count": int32(7),
		}, &Properties{
			ContentType: "application/x-bufr",
			Priority:    3,
		}
		d := delivered(r.Key, r.Publishing(form))
		d.Headers["BCC"], d.Headers["x-delivery-count"] = []any{"someone"}, int64(1)
		got, err := FromDelivery(d)
		if err != nil || !reflect.DeepEqual(got, r) {
			t.Errorf("%s: got %+v, %v; want %+v", form, got, err, r)
		}
	}
}

func TestPrefixEndsAtTheFirstSemicolon(t *testing.T) {
	r := sealed(t)
	prefix, body, _ := bytes.Cut(r.Publishing(CTS2).Body, []byte(";"))
	const start = "Ver=3,Sender=58847,TypeTag=1,TYPE=A.0001.0044.R001,IIIII=58847,CCCC=BEFZ,OTime=20270102080000,"
	if !bytes.Equal(body, r.Body) || !bytes.HasPrefix(prefix, []byte(start)) {
		t.Errorf("prefix %q, body %q", prefix, body)
	}
}

const older = "Ver=3,Sender=RabbitMQ57359,TYPE=G.0003.0004.R001,IIIII=57359,cccc=BCWH,filename=a,b " +
	"100%.bin,SendTime=2018-11-29 00:18:05.1,Length=4;BUFR"

func TestOlderClient(t *testing.T) {
	d := &amqp.Delivery{
		RoutingKey: "R.x",
		MessageId:  "17",
		Headers:    amqp.Table{"IIIII": int32(57360)},
		Body:       []byte(older),
	}
	r, err := FromDelivery(d)
	if err != nil {
		t.Fatal(err)
	}
	if r.Station != "57360" || r.Centre != "BCWH" || r.FileName != "a,b 100%.bin" || r.Get("Length") != "4" ||
		string(r.Body) != "BUFR" {
		t.Errorf("%+v", r)
	}
	again, _ := FromDelivery(d)
	if uuid.MustParse(r.UUID).Version() != 5 || again.UUID != r.UUID {
		t.Errorf("UUIDs %s and %s", r.UUID, again.UUID)
	}
}

func TestMalformedMessagesNameTheirCause(t *testing.T) {
	deep := amqp.Table{}
	for range MaxNesting + 1 {
		deep = amqp.Table{"in": deep}
	}
	for cause, spoil := range map[string]func(*amqp.Delivery){
		"body is empty":           func(d *amqp.Delivery) { d.Body = nil },
		"limit of 15 MiB":         func(d *amqp.Delivery) { d.Body = make([]byte, MaxBody+1) },
		"wrong digest":            func(d *amqp.Delivery) { d.Body = []byte("changed") },
		"routing key is too long": func(d *amqp.Delivery) { d.RoutingKey += strings.Repeat("x", MaxName) },
		`start with "R."`:         func(d *amqp.Delivery) { d.RoutingKey = "CIMISS" },
		"FileName is too long":    func(d *amqp.Delivery) { d.Headers["FileName"] = strings.Repeat("x", MaxValue+1) },
		"name is too long":        func(d *amqp.Delivery) { d.Headers[strings.Repeat("x", MaxName+1)] = "" },
		"headers are too long":    func(d *amqp.Delivery) { d.Headers["Note"] = strings.Repeat("x", MaxExtra) },
		"nested":                  func(d *amqp.Delivery) { d.Headers["Note"] = deep },
		"expiration":              func(d *amqp.Delivery) { d.Expiration = "soon" },
		"CCCC is missing":         func(d *amqp.Delivery) { delete(d.Headers, "CCCC") },
		"not a data code":         func(d *amqp.Delivery) { d.Headers["TYPE"] = "A.0001.#" },
		"OTime":                   func(d *amqp.Delivery) { d.Headers["OTime"] = "20271302080000" },
		"NUL":                     func(d *amqp.Delivery) { d.Headers["IIIII"] = "5\x00" },
		"neither raw nor cts2":    func(d *amqp.Delivery) { d.Headers["Form"] = "zip" },
		`no closing ";"`:          func(d *amqp.Delivery) { d.Headers["Form"], d.Body = "cts2", []byte("Ver=3") },
	} {
		r := sealed(t)
		d := delivered(r.Key, r.Publishing(Raw))
		spoil(d)
		if _, err := FromDelivery(d); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestHeartbeatIsHeldToItsKey(t *testing.T) {
	h := Heartbeat{Sender: "58847", Waiting: 3}
	p, err := h.Publishing()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := HeartbeatFromDelivery(delivered(h.Key(), p)); err != nil || got.Waiting != 3 {
		t.Errorf("%+v, %v", got, err)
	}
	if _, err := HeartbeatFromDelivery(delivered("H.58846", p)); err == nil {
		t.Error("a heartbeat under another's key was read")
	}
}

// FuzzPrefix holds that whatever is read once is written and read again unchanged.
func FuzzPrefix(f *testing.F) {
	f.Add([]byte(older))
	f.Add(sealed(f).Publishing(CTS2).Body)
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := FromDelivery(&amqp.Delivery{RoutingKey: "R.x", Body: body})
		if err != nil {
			return
		}
		again, err := FromDelivery(delivered(r.Key, r.Publishing(CTS2)))
		if err != nil || !reflect.DeepEqual(again, r) {
			t.Errorf("got %+v, %v; want %+v", again, err, r)
		}
	})
}
