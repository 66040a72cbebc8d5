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
func (u *Uplink) messages(reports []*envelope.Report) (msgs []broker.Message) {
	exchange := u.Settings.exchange(u.Names.Topic)
	if u.Settings.Mode == Plain {
		for _, r := range reports {
			p := r.Publishing(u.Settings.Form)
			msgs = append(msgs, broker.Message{Exchange: exchange, Key: u.Settings.key(r), Publishing: p})
		}
		return msgs
	}
	key := bundle.Key(u.Centre)
	if reports[0].Lane == envelope.LaneBacklog {
		key = bundle.BacklogKey(u.Centre)
	}
	for part := range bundle.Split(reports) {
		packed := bundle.Pack(u.Centre, part, bundle.ForLink)
		msgs = append(msgs, broker.Message{Exchange: exchange, Key: key, Publishing: bundle.Publishing(packed)})
	}
	return msgs
}

// await returns nil once each report of a load is with the national centre or
// in quarantine, and leaves only the former in the load.
func (l *lane) await(sent *load) error {
	u := l.province.uplink
	plain, q := u.Settings.Mode == Plain, quarantine.Quarantine{Queue: u.Names.Quarantine, From: u.Names.Uplink}
	var unroutable quarantine.Rejects
	var arrived []*envelope.Report
	for i, outcome := range sent.outcomes {
		err := outcome.Wait()
		if errors.Is(err, broker.ErrRefused) {
			err = l.retryRefused(sent.msgs[i])
		}
		switch {
		case err == nil && plain:
			arrived = append(arrived, sent.reports[i])
		case err == nil:
			arrived = sent.reports
		case plain && errors.Is(err, broker.ErrUnroutable):
			unroutable.Add(q.RejectReport("", sent.reports[i], fmt.Errorf("the national centre returned %w", err)))
		case !plain && broker.IsNotFound(err):
			return fmt.Errorf(
				`%w; if the national centre runs no national-ingest, set mode = "plain" under [uplink]`, err)
		default:
			return err
		}
	}
	sent.reports, sent.msgs = arrived, nil
	return unroutable.Put(l.link.Open, l.province.store)
}

// retryRefused sends again only what a full queue refused. A new link would repeat the rest of the load too.
func (l *lane) retryRefused(msg broker.Message) error {
	l.refusing.Store(true)
	defer l.refusing.Store(false)
	err := broker.ErrRefused
	_ = broker.Retry(l.link.Taking, l.province.uplink.Log, func(context.Context) error {
		err = l.far.Publish(msg)[0].Wait()
		if errors.Is(err, broker.ErrRefused) {
			return err
		}
		return nil
	})
	return err
}
