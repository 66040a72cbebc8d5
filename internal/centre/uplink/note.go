package uplink

import (
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

const (
	noteWait = time.Second
	// mostNotes bounds the journal entries that wait for the province's broker.
	mostNotes = 2000
)

// A note is messages for the province's broker, and what to do once it has them. They are written apart from the lanes,
// because a broker whose disk is full of parked reports takes none until the link has drained those.
type note struct {
	msgs []broker.Message
	then func() error
}

func (p *province) writeNotes() error {
	for first := range p.notes {
		group, msgs := []note{first}, first.msgs
		for len(p.notes) > 0 {
			next := <-p.notes
			group, msgs = append(group, next), append(msgs, next.msgs...)
		}
		err := p.store.Put(p.session.Open, msgs...)
		for i := 0; i < len(group) && err == nil; i++ {
			err = group[i].then()
		}
		if err != nil {
			return err
		}
		p.uplink.Alarms.Clear("unnoted", p.uplink.Names.Topic)
	}
	return nil
}

// reject acks a message once quarantine holds it. Dispatch has the same message, and records it in the journal.
func (p *province) reject(q quarantine.Quarantine, d *amqp.Delivery, reason error) {
	var rejects quarantine.Rejects
	rejects.Add(q.Reject(d, reason))
	p.notes <- note{msgs: rejects.Messages, then: func() error {
		rejects.Log(p.uplink.Log)
		return p.source.Ack(d)
	}}
}

// noteUplinked records the national centre's confirm, by which a province is rated. It waits a moment at most.
func (p *province) noteUplinked(reports []*envelope.Report) error {
	u := p.uplink
	if len(p.notes) >= mostNotes {
		u.Alarms.Raise("unnoted", u.Names.Topic, fmt.Sprintf("reports go up that %s cannot note, as when the broker "+
			"has an alarm; the province's rates will count them as not confirmed", u.Names.Journal))
		return nil
	}
	var msgs []broker.Message
	// A large file stands in the journal once, when all its pieces are confirmed.
	for stream, pieces := range map[string]bool{u.Names.Journal: false, u.Names.PieceStream: true} {
		some := slices.DeleteFunc(slices.Clone(reports), func(r *envelope.Report) bool { return r.IsPiece() != pieces })
		for part := range bundle.Split(some) {
			msg, err := journal.Messages(stream, journal.NewEntry(journal.Uplinked, part...))
			if err != nil {
				return err
			}
			msgs = append(msgs, msg...)
		}
	}
	written := make(chan struct{})
	p.notes <- note{msgs: msgs, then: func() error { close(written); return nil }}
	if !p.store.Client.Blocked() {
		select {
		case <-written:
		case <-time.After(noteWait):
		}
	}
	return nil
}
