package dispatch

import (
	"fmt"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// writeJournal appends each batch once every copy of it is either confirmed or noted as owed.
// So a report in the journal needs no second delivery, and its repeat can be dropped.
func (s *session) writeJournal(published <-chan *batch, journalled chan<- *batch) error {
	defer close(journalled)
	for b := range published {
		if err := broker.WaitAll(b.confirms); err != nil {
			return fmt.Errorf("put a message into quarantine or the backlog: %w", err)
		}
		for _, c := range b.copies {
			refused, _, err := b.from.outlets.await(c)
			if err == nil && len(refused) > 0 {
				b.owe(c.to.Name, refused...)
				err = s.debts.add(s.Open, c.to.Name, b)
			}
			if err != nil {
				return err
			}
		}
		var err error
		if b.confirms, err = s.journal.Append(s.own, b.entries()...); err != nil {
			return err
		}
		if err := s.pass(journalled, b); err != nil {
			return err
		}
	}
	return nil
}

// acknowledge lets go of each batch once the journal has it.
func (s *session) acknowledge(journalled <-chan *batch) error {
	for b := range journalled {
		if err := broker.WaitAll(b.confirms); err != nil {
			return fmt.Errorf("append to the journal: %w", err)
		}
		if len(b.confirms) > 0 {
			s.ahead.Store(false)
		}
		if err := b.from.Ack(b.deliveries...); err != nil {
			return err
		}
		s.working.Release(b.weight())
		b.rejects.Log(s.Log)
	}
	return nil
}
