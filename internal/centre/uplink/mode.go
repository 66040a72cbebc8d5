package uplink

import (
	"context"
	"errors"
	"fmt"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/quarantine"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

// messages returns reports as the national centre takes them.
func (s *session) messages(reports []*envelope.Report) (msgs []broker.Message) {
	exchange := s.Settings.exchange(s.Names.Topic)
	if s.Settings.Mode == Plain {
		for _, r := range reports {
			msgs = append(
				msgs,
				broker.Message{Exchange: exchange, Key: s.Settings.key(r), Publishing: r.Publishing(s.Settings.Form)},
			)
		}
		return msgs
	}
	key := bundle.Key(s.Centre)
	if reports[0].Lane == envelope.LaneBacklog {
		key = bundle.BacklogKey(s.Centre)
	}
	for part := range bundle.Split(reports) {
		packed := bundle.Pack(s.Centre, part, bundle.ForLink)
		msgs = append(msgs, broker.Message{Exchange: exchange, Key: key, Publishing: bundle.Publishing(packed)})
	}
	return msgs
}

// await returns nil once each report of a load is with the national centre or
// in quarantine, and leaves only the former in the load.
func (l *lane) await(publisher *broker.Publisher, sent *load) error {
	var unroutable quarantine.Rejects
	var arrived []*envelope.Report
	for i, confirm := range sent.confirms {
		err := confirm.Wait()
		if errors.Is(err, broker.ErrRefused) {
			err = l.insist(publisher, sent.msgs[i])
		}
		switch plain := l.Settings.Mode == Plain; {
		case err == nil && plain:
			arrived = append(arrived, sent.reports[i])
		case err == nil:
			arrived = sent.reports
		case plain && errors.Is(err, broker.ErrUnroutable):
			unroutable.Add(
				l.quarantine.RejectReport(sent.reports[i], fmt.Errorf("the national centre returned %w", err)),
			)
		case !plain && broker.IsNotFound(err):
			return fmt.Errorf(
				"%w; if the national centre runs no national-ingest, set mode = \"plain\" under [uplink]",
				err,
			)
		default:
			return err
		}
	}
	sent.reports, sent.msgs = arrived, nil
	return l.reject(unroutable)
}

// insist sends again only what a full queue refused. A new link would repeat the rest of the load too.
func (l *lane) insist(publisher *broker.Publisher, msg broker.Message) error {
	l.refusing.Store(true)
	defer l.refusing.Store(false)
	err := broker.ErrRefused
	_ = broker.Retry(l.link.Taking, l.Log, func(context.Context) error {
		if err = publisher.Send(msg); errors.Is(err, broker.ErrRefused) {
			return err
		}
		return nil
	})
	return err
}
