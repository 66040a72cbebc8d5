package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Watch runs a consumer on each of the checker's queues, until ctx ends.
func (c *Checker) Watch(ctx context.Context, url string) {
	for _, queue := range c.queues {
		go c.Consume(ctx, url, queue)
	}
}

// Consume ticks off what one queue delivers, until ctx ends.
func (c *Checker) Consume(ctx context.Context, url, queue string) {
	Consume(ctx, url, queue, func(d *amqp.Delivery) { c.TickDelivery(queue, d) })
}

// TickDelivery reads a message as a consumer written without metrelay's code would.
func (c *Checker) TickDelivery(queue string, d *amqp.Delivery) {
	if d.Headers["Form"] == "batch" {
		c.tickBatch(queue, d.Body)
		return
	}
	body := d.Body
	if d.Headers["Form"] == "cts2" {
		_, body, _ = bytes.Cut(body, []byte(";"))
	}
	name, _ := d.Headers["FileName"].(string)
	c.Tick(queue, name, d.MessageId, body)
}

// tickBatch reads, for each report, a line of JSON and then its bytes. What it cannot read counts as changed.
func (c *Checker) tickBatch(queue string, batch []byte) {
	for {
		head, rest, _ := bytes.Cut(batch, []byte("\n"))
		var line struct {
			FileName, UUID string
			Size           *uint `json:"size"`
		}
		if json.Unmarshal(head, &line) != nil || line.Size == nil || *line.Size > uint(len(rest)) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.tally.Changed++
			return
		}
		c.Tick(queue, line.FileName, line.UUID, rest[:*line.Size])
		if batch = rest[*line.Size:]; len(batch) == 0 {
			return
		}
	}
}

// ConsumerPrefetch is how many deliveries a consumer holds, and so how many it may see again after a failure.
const ConsumerPrefetch = 500

// Consume passes each message of a queue to handle and then acks it, through any failure, until ctx ends.
// It uses the bare AMQP library, so that a fault in the product's client cannot hide itself.
func Consume(ctx context.Context, url, queue string, handle func(*amqp.Delivery)) {
	for ctx.Err() == nil {
		_ = consumeOnce(ctx, url, queue, handle) // What matters shows as reports that do not arrive.
		time.Sleep(100 * time.Millisecond)
	}
}

func consumeOnce(ctx context.Context, url, queue string, handle func(*amqp.Delivery)) error {
	conn, err := amqp.DialConfig(url, amqp.Config{Heartbeat: 10 * time.Second, Dial: amqp.DefaultDial(3 * time.Second)})
	if err != nil {
		return err
	}
	hangUp := func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := ch.Qos(ConsumerPrefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for handled, acked := uint64(0), uint64(0); ; {
		select {
		case d, open := <-deliveries:
			if !open {
				return amqp.ErrClosed
			}
			handle(&d)
			if handled = d.DeliveryTag; handled-acked < ConsumerPrefetch/4 {
				continue
			}
		case <-tick.C:
		}
		if handled > acked {
			if err := ch.Ack(handled, true); err != nil {
				return err
			}
			acked = handled
		}
	}
}
