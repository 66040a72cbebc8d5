// A consumer that ignores repeats and lets corrections replace what they correct.
//
//	AMQP_URL=amqp://user:password@host:5672 go run ./examples/go Q.OBS.TO.NAME
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"slices"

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
	held := store{}
	for d := range deliveries {
		r, err := envelope.FromDelivery(&d)
		if err != nil {
			return err
		}
		fmt.Println(held.take(r), r.FileName, len(r.Body))
		if err := d.Ack(false); err != nil { // Only once it is stored.
			return err
		}
	}
	return errors.New("the connection was lost")
}

// A store knows what is held of each observation. In a real consumer, these are columns beside the data.
type store map[string]observation

type observation struct {
	version envelope.Version
	digests []string
}

// take says what to do with a report: store a new observation, replace all that is held of it, add to that, or skip.
func (s store) take(r *envelope.Report) string {
	key, version := r.Observation(), r.Version()
	held, known := s[key]
	switch order := version.Compare(held.version); {
	case !known:
		s[key] = observation{version, []string{r.SHA256}}
		return "store"
	case order > 0:
		s[key] = observation{version, []string{r.SHA256}}
		return "replace"
	case order == 0 && !slices.Contains(held.digests, r.SHA256):
		s[key] = observation{version, append(held.digests, r.SHA256)}
		return "add"
	default:
		return "skip"
	}
}
