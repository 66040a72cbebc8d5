package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/program/disk"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// largeDelay is less than the backlog's, so that large files give way to it.
	largeDelay = 40 * time.Millisecond
	// pieceWindow is the most pieces that are unconfirmed, and so sent again after a failure.
	pieceWindow = 4
	// After a refusal the next piece waits, twice as long each time, since each try costs the link a piece.
	firstPause   = time.Second
	longestPause = 2 * time.Minute
	// largeAlarm is the alarm for such refusals.
	largeAlarm = "large"
	// The file with the least left goes first, but of each round of pieces the oldest file gets a share.
	roundPieces, oldestShare = 40, 8
)

var errCopyLost = errors.New("its copy in the spool is damaged or gone")

// A largeSender sends the spool's large files, one piece after another, over a connection of their own.
type largeSender struct {
	agent *agent
	// pause is the wait after the last refusal, and 0 once a piece is confirmed.
	pause time.Duration
	// cutSoFar counts the pieces of all files.
	cutSoFar int
}

func (a *agent) sendLarge(outer *broker.Session, first *broker.Conn) error {
	sender := &largeSender{agent: a}
	return a.retry(outer.Taking, func(ctx context.Context) (err error) {
		for err == nil && a.spool.AwaitLarge(ctx) {
			err = a.paced(outer, first, largeDelay, sender.sendAll)
			if remedy := refusalRemedy(err); remedy != "" {
				a.alarms.Raise(largeAlarm, "", fmt.Sprintf("large files wait: %v; %s", err, remedy))
				sender.pause, err = min(max(2*sender.pause, firstPause), longestPause), nil
				broker.Sleep(ctx, sender.pause)
			}
		}
		return err
	}, a.raiseLinkAlarm)
}

// refusalRemedy is "" unless the broker has refused a piece.
func refusalRemedy(err error) string {
	closed, _ := errors.AsType[*amqp.Error](err)
	switch {
	case errors.Is(err, broker.ErrUnroutable), closed != nil && closed.Server && closed.Code == amqp.AccessRefused:
		return `the provincial centre must upgrade its relay and run "provincial-relay init"`
	case errors.Is(err, broker.ErrRefused):
		return "the province has no room for them now, and they go on by themselves"
	}
	return ""
}

// sendAll returns once no large file has waited for a while.
func (l *largeSender) sendAll(s *broker.Session, conn *broker.Conn) error {
	a := l.agent
	publisher, err := conn.Publisher(pieceWindow)
	for err == nil {
		linger, cancel := context.WithTimeout(s.Taking, backlogLinger)
		waits := a.spool.AwaitLarge(linger)
		cancel()
		var files []spool.Large
		if files, err = a.spool.WaitingLarge(); !waits || len(files) == 0 {
			break
		}
		file := l.choose(files)
		if err = l.sendFile(s.Taking, publisher, file); errors.Is(err, errCopyLost) {
			err = l.discard(file, err)
		}
	}
	return err
}

// choose returns the file whose turn it is.
func (l *largeSender) choose(files []spool.Large) spool.Large {
	if l.cutSoFar%roundPieces < roundPieces-oldestShare {
		return files[0]
	}
	return slices.MinFunc(files, func(a, b spool.Large) int { return cmp.Compare(a.ID, b.ID) })
}

// sendFile goes on where a file stopped, until it is sent or another is to go first.
func (l *largeSender) sendFile(ctx context.Context, publisher *broker.Publisher, file spool.Large) error {
	a := l.agent
	end := file.Report.Pieces()
	if l.pause > 0 {
		end = file.Confirmed + 1
	}
	pieces, confirms := make(chan *envelope.Report, 1), make(chan *broker.Confirm, pieceWindow-1)
	steps, ctx := errgroup.WithContext(ctx)
	steps.Go(func() error {
		defer close(pieces)
		return l.cut(ctx, file, end, pieces)
	})
	steps.Go(func() error {
		defer close(confirms)
		for piece := range pieces {
			if ctx.Err() == nil {
				msg := broker.Message{Exchange: a.Exchange, Key: piece.Key, Publishing: piece.Publishing(envelope.Raw)}
				confirms <- publisher.Publish(msg)[0]
			}
		}
		return nil
	})
	steps.Go(func() error {
		defer func() { go drain(confirms) }()
		return l.settle(file, confirms)
	})
	return steps.Wait()
}

func drain(confirms <-chan *broker.Confirm) {
	for range confirms {
	}
}

// cut reads the pieces up to a number. The file's last piece goes only once the whole copy has proved sound, since
// the original may be deleted when that piece is confirmed.
func (l *largeSender) cut(ctx context.Context, file spool.Large, end int, pieces chan<- *envelope.Report) error {
	a := l.agent
	kept, err := os.Open(a.spool.CopyPath(file.Report))
	if errors.Is(err, fs.ErrNotExist) {
		return errCopyLost
	} else if err != nil {
		return err
	}
	defer kept.Close()
	a.rename(file.Report)
	for number := file.Confirmed; number < end && ctx.Err() == nil; number++ {
		if waiting, err := a.spool.WaitingLarge(); err != nil || l.choose(waiting).ID != file.ID {
			return err
		}
		if number == file.Report.Pieces()-1 {
			digest, err := disk.Digest(ctx, kept)
			if err != nil {
				return err
			}
			if digest != file.Report.SHA256 {
				return errCopyLost
			}
		}
		piece, err := file.Report.ReadPiece(kept, number)
		if errors.Is(err, io.EOF) {
			return errCopyLost
		} else if err != nil {
			return err
		}
		pieces <- piece
		l.cutSoFar++
	}
	return nil
}

// settle records each confirm, up to the first that fails.
func (l *largeSender) settle(file spool.Large, confirms <-chan *broker.Confirm) error {
	a := l.agent
	for confirm := range confirms {
		if err := confirm.Wait(); err != nil {
			return err
		}
		file.Confirmed++
		if err := a.spool.ConfirmPieces(file.Item, file.Confirmed, time.Now()); err != nil {
			return err
		}
		l.pause = 0
		a.alarms.Clear(largeAlarm, "")
		a.alarms.Clear(linkAlarm, "")
	}
	return nil
}

// discard leaves an alarm that stands until the agent is started again.
func (l *largeSender) discard(file spool.Large, reason error) error {
	a := l.agent
	a.discarded.Store(file.ID, reason.Error())
	if err := a.spool.Discard(file.Item); err != nil {
		return err
	}
	a.alarms.Raise("lost", file.Report.FileName, fmt.Sprintf("%s was not sent, as %v; it is taken again if it is "+
		"still in a watched folder, and otherwise must be sent again", file.Report.FileName, reason))
	a.watcher.Rescan()
	return nil
}
