// A consumer that ignores repeats and lets corrections replace what they correct.
//
//	AMQP_URL=amqp://user:password@host:5672 go run ./examples/go Q.OBS.TO.NAME
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/metrelay/metrelay/consumer"
	"github.com/metrelay/metrelay/envelope"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give the queue's name")
	}
	held := store{}
	// A message that cannot be read ends this program, and stays in the queue. Set Unreadable to keep it and go on.
	c := consumer.Consumer{Broker: os.Getenv("AMQP_URL"), Queue: os.Args[1]}
	err := c.Run(context.Background(), func(_ context.Context, reports []*envelope.Report) error {
		for _, r := range reports {
			fmt.Println(held.take(r), r.FileName, len(r.Body))
		}
		return nil // Only once they are stored, since this acknowledges them.
	})
	if err != nil {
		log.Fatal(err)
	}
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
