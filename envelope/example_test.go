package envelope_test

import (
	"fmt"
	"log"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// A publisher seals a report once, and publishes the message under the report's key.
func ExampleReport_Seal() {
	const code = "A.0001.0044.R001"
	r := envelope.Report{
		Header: envelope.Header{
			Sender: "58847", Station: "58847", Centre: "BEFZ", Code: code,
			OTime: "20270102080000", FileName: "Z_SURF_I_58847_20270102080000_O_AWS_FTM.BIN",
		},
		Key:  envelope.RoutingKey("58847", "NATIONAL", "SURF", code),
		Body: []byte("BUFR...7777"),
	}
	if err := r.Seal(time.Date(2027, 1, 2, 8, 0, 5, 0, time.UTC)); err != nil {
		log.Fatal(err)
	}
	msg := r.Publishing(envelope.Raw)
	fmt.Println(r.Key)
	fmt.Println(msg.Headers["SendTime"], msg.Headers["Lane"], msg.MessageId == r.UUID)
	// Output:
	// R.58847.NATIONAL.SURF.A.0001.0044.R001
	// 20270102080005.000 live true
}

// A consumer gets the file's own bytes, whichever form the message has.
func ExampleFromDelivery() {
	d := amqp.Delivery{
		RoutingKey: "R.57359.NATIONAL.CAWN.G.0003.0004.R001",
		Body: []byte("Ver=3,TYPE=G.0003.0004.R001,IIIII=57359,CCCC=BCWH,OTime=20181129001800," +
			"FileName=rain%2Cacid.bin,SendTime=20181129001805;BUFR;...7777"),
	}
	r, err := envelope.FromDelivery(&d)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Station, r.FileName, string(r.Body))
	// Output: 57359 rain,acid.bin BUFR;...7777
}

func ExampleReport_Identity() {
	first := envelope.Report{Header: envelope.Header{UUID: "one", Station: "58847", OTime: "20270102080000"}}
	repeat, correction := first, first
	repeat.UUID, correction.BBB = "another", "CCA"
	fmt.Println(repeat.Identity() == first.Identity(), correction.Identity() == first.Identity())
	// Output: true false
}
