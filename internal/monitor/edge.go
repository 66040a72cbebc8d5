package monitor

import (
	"context"
	"fmt"
	"strconv"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/centre/dispatch"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/program/when"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/topology"
)

const edgePeriod = 30 * time.Second

// watchEdge raises an alarm for each subscriber whose reports the journal will soon drop.
func (t *Topic) watchEdge(ctx context.Context) error {
	alarms := alarm.Group{Set: t.Alarms}
	defer alarms.Show(nil)
	for broker.Sleep(ctx, edgePeriod) {
		found := map[[2]string]string{}
		if t.Active() {
			if err := unlessStopped(ctx, func() error { return t.findExpiring(ctx, found) }); err != nil {
				return err
			}
		}
		alarms.Show(found)
	}
	return nil
}

func (t *Topic) findExpiring(ctx context.Context, found map[[2]string]string) error {
	records, err := t.Records.Store.List()
	if err != nil {
		return err
	}
	behind, err := dispatch.Behind(records)
	if err != nil || len(behind) == 0 {
		return err
	}
	api := t.Records.Store.API
	policies, err := api.ListPoliciesIn(api.VHost)
	if err != nil {
		return api.Explain("list the policies", err)
	}
	oldest, err := t.Ledger.Journal.First(ctx, journal.Oldest())
	if err != nil {
		return err
	}
	age, _ := topology.NewGovernors(policies).Of(rabbithole.QueueInfo{Name: t.Names.Journal, Type: topology.Stream}).Definition["max-age"].(string)
	for name, at := range behind {
		if !at.IsZero() && at.Before(edge(oldest.Position, age, time.Now())) {
			found[[2]string{"expiring", t.Names.Topic + " " + name}] = fmt.Sprintf(
				"%s is owed reports since %s, which the journal will soon drop: start its consumer, or raise journal_age and journal_size",
				name,
				at.Format(time.RFC3339),
			)
		}
	}
	return nil
}

// edge returns the end of the oldest quarter of what the journal can hold. maxAge is as a policy has it.
// The broker does not tell a stream's size, but one that has dropped entries holds all that it can.
func edge(oldest journal.Position, maxAge string, now time.Time) time.Time {
	var span time.Duration
	if last := len(maxAge) - 1; last > 0 {
		units := map[byte]time.Duration{
			'Y': 365 * when.Day,
			'M': 31 * when.Day,
			'D': when.Day,
			'h': time.Hour,
			'm': time.Minute,
			's': time.Second,
		}
		n, _ := strconv.Atoi(maxAge[:last]) // The broker has checked it.
		span = time.Duration(n) * units[maxAge[last]]
	}
	if held := now.Sub(oldest.Time); oldest.Offset > 0 && (span == 0 || held < span) {
		span = held
	}
	if span == 0 {
		return time.Time{}
	}
	return now.Add(-span / 4 * 3)
}
