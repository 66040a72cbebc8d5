// A consumer that ignores repeats and lets corrections replace what they correct.
//
//	AMQP_URL=amqp://user:password@host:5672 go run ./examples/go Q.OBS.TO.NAME
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give the queue's name")
	}
	log.Fatal(consume(os.Getenv("AMQP_URL"), os.Args[1]))
}

func consume(url, queue string) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := ch.Qos(100, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	versions := map[[3]string]string{} // In a real consumer, a column of the table that holds the data.
	for d := range deliveries {
		r, err := envelope.FromDelivery(&d)
		if err != nil {
			return err
		}
		if key, v := observation(r), version(r); v > versions[key] {
			versions[key] = v
			fmt.Println("store", r.FileName, len(r.Body))
		} else {
			fmt.Println("skip", r.FileName)
		}
		if err := d.Ack(false); err != nil { // Only once it is stored.
			return err
		}
	}
	return errors.New("the connection was lost")
}

// observation is what a correction replaces. A file that covers many stations is known by its name.
func observation(r *envelope.Report) [3]string {
	if r.Station == "" {
		return [3]string{r.Code, r.Sender + "/" + r.FileName, r.OTime}
	}
	return [3]string{r.Code, r.Station, r.OTime}
}

// version sorts a first issue before CCA, CCA before CCB, and equal marks by when they were sent.
func version(r *envelope.Report) string {
	if strings.HasPrefix(r.BBB, "CC") || strings.HasPrefix(r.BBB, "AA") {
		return r.BBB[2:] + r.SendTime
	}
	return "-" + r.SendTime
}
