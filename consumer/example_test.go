package consumer_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/metrelay/metrelay/consumer"
	"github.com/metrelay/metrelay/envelope"
)

func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	c := consumer.Consumer{
		Broker: "amqp://flood:password@a.example,amqp://flood:password@b.example",
		Queue:  "Q.OBS.TO.FLOOD",
	}
	err := c.Run(ctx, func(_ context.Context, reports []*envelope.Report) error {
		// Store the group here, as one transaction. It is acknowledged when this returns nil.
		for _, r := range reports {
			fmt.Println(r.Station, r.FileName, len(r.Body))
		}
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}
