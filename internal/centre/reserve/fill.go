package reserve

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// A block is written every blockEvery, which is 10 MiB a second at most.
	blockBytes = 1 << 20
	blockEvery = 100 * time.Millisecond
	// roomEvery is the number of blocks between two looks at the free space.
	roomEvery = 16
	// filledHeader holds the stream's bytes up to the end of a block. The broker's own count reads 0 after a restart.
	filledHeader = "filled"
	// lastBlockWait is the silence after which a stream counts as empty.
	lastBlockWait = 5 * time.Second
	// checkEvery is how often a full reserve is checked.
	checkEvery = 10 * time.Minute
)

// keepFilled fills the reserve, and keeps an alarm up for as long as it cannot.
func (r Reserve) keepFilled(ctx context.Context) error {
	for {
		err := r.fill(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			r.raiseAlarm("the disk reserve is not full, so a disk alarm may not end by itself: %v", err)
			return err
		}
		r.clearAlarm()
		broker.Sleep(ctx, checkEvery)
	}
}

func (r Reserve) partBytes() int64 { return (r.Size + parts - 1) / parts }

func (r Reserve) fill(ctx context.Context) error {
	conn, err := r.Endpoint.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, stream := range r.streams() {
		filled, err := r.filled(ctx, conn, stream)
		if err != nil {
			return err
		}
		if filled > r.partBytes() { // The setting was lowered.
			filled = 0
			err = deleteStream(conn, stream)
		}
		if err == nil && filled < r.partBytes() {
			err = r.fillPart(ctx, conn, stream, filled)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// filled reads from a stream's last block how much it holds.
func (r Reserve) filled(ctx context.Context, conn *broker.Conn, stream string) (int64, error) {
	_, err := conn.Inspect(stream)
	if errors.Is(err, broker.ErrNoQueue) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	last := broker.Subscription{Queue: stream, Prefetch: 1, Args: amqp.Table{broker.StreamOffset: "last"}}
	reader, err := r.Endpoint.Consume(ctx, last)
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	ctx, cancel := context.WithTimeout(ctx, lastBlockWait)
	defer cancel()
	blocks, err := reader.Next(ctx, 1)
	if errors.Is(err, context.DeadlineExceeded) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	filled, _ := blocks[0].Headers[filledHeader].(int64)
	return filled, nil
}

func (r Reserve) fillPart(ctx context.Context, conn *broker.Conn, stream string, filled int64) error {
	if err := r.checkRoom(ctx, r.partBytes()-filled); err != nil {
		return err
	}
	err := conn.Do(func(ch *amqp.Channel) error {
		args := amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeStream}
		_, err := ch.QueueDeclare(stream, true, false, false, false, args)
		return err
	})
	if err != nil {
		return fmt.Errorf("declare the stream %s: %w", stream, err)
	}
	publisher, err := conn.Publisher(1)
	if err != nil {
		return err
	}
	defer publisher.Close()
	block := make([]byte, blockBytes)
	for n := 1; filled < r.partBytes(); n++ {
		body := block[:min(blockBytes, r.partBytes()-filled)]
		_, _ = rand.Read(body) // It never fails. A file system that compresses would store zeros in no space.
		filled += int64(len(body))
		publishing := amqp.Publishing{Body: body, Headers: amqp.Table{filledHeader: filled}}
		err := publisher.Send(broker.Message{Key: stream, Publishing: publishing})
		if err == nil && n%roomEvery == 0 {
			err = r.checkRoom(ctx, r.partBytes()-filled)
		}
		if err != nil {
			return err
		}
		if !broker.Sleep(ctx, blockEvery) {
			return ctx.Err()
		}
	}
	return nil
}

// checkRoom returns nil if every node can take so many bytes, and still be the reserve's size above its limit.
func (r Reserve) checkRoom(ctx context.Context, bytes int64) error {
	nodes, err := r.listNodes(ctx)
	if err != nil {
		return fmt.Errorf("the free space is unknown until the management API answers: %w", err)
	}
	for _, node := range nodes {
		needed := int64(node.DiskFreeLimit) + bytes + r.Size
		switch {
		case !node.IsRunning:
			return fmt.Errorf("the free space of the node %s is unknown while it is down: start it", node.Name)
		case node.DiskFree == 0 && node.DiskFreeLimit == 0:
			return fmt.Errorf("the node %s does not tell its free space: turn on the broker's statistics", node.Name)
		case int64(node.DiskFree) < needed:
			return fmt.Errorf("filling it needs %s free on the node %s: free some space, or lower reserve_size",
				humanize.IBytes(uint64(needed)), node.Name)
		}
	}
	return nil
}

// listNodes returns when ctx ends, though the call cannot be cut short: spending must not wait for the API.
func (r Reserve) listNodes(ctx context.Context) ([]rabbithole.NodeInfo, error) {
	var nodes []rabbithole.NodeInfo
	answered := make(chan error, 1)
	go func() {
		var err error
		nodes, err = r.Nodes()
		answered <- err
	}()
	select {
	case err := <-answered:
		return nodes, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
