package monitor

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/centre/overflow"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/program/when"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

const (
	skippedPeriod = time.Second
	// reachPeriod is how often the journal is asked how far back it reaches.
	reachPeriod = 10 * time.Second
)

// watchSkipped keeps an alarm up for each record of reports that a subscriber lacks.
func (t *Topic) watchSkipped(ctx context.Context) error {
	alarms := alarm.Group{Set: t.Alarms}
	defer alarms.Show(nil)
	var reach time.Duration
	var asked time.Time
	for broker.Sleep(ctx, skippedPeriod) {
		skipped, err := record.Decode[overflow.Skipped](t.Records.Records(), overflow.SkippedKind)
		gaps, gapsErr := record.Decode[string](t.Records.Records(), overflow.GapKind)
		subscriptions, subscriptionsErr := record.Decode[topology.Subscription](t.Records.Records(),
			topology.SubscriptionKind)
		if err := cmp.Or(err, gapsErr, subscriptionsErr); err != nil {
			return err
		}
		if !t.Active() {
			skipped, gaps = nil, nil
		}
		if len(skipped) > 0 && time.Since(asked) > reachPeriod {
			reach, asked = t.journalReach(ctx), time.Now()
		}
		found := map[[2]string]string{}
		for name, s := range skipped {
			found[[2]string{"skipped", t.Names.Topic + "/" + name}] = skippedText(t.Names.Topic, name, s, reach,
				subscriptions[name].Large || subscriptions[name].Province)
		}
		for name, why := range gaps {
			found[[2]string{"gap", t.Names.Topic + "/" + name}] = fmt.Sprintf(
				"%s lacks some past reports, which must be sent again from upstream: %s; "+
					"to end this alarm: metctl subscribe --forget-skipped %[1]s", name, why)
		}
		alarms.Show(found)
	}
	return nil
}

func skippedText(topic, name string, s overflow.Skipped, reach time.Duration, large bool) string {
	until := "for as long as the journal holds them, which is not known"
	switch end := s.From.Add(reach); {
	case reach > 0 && end.After(time.Now()):
		until = "until about " + end.UTC().Format(time.RFC3339)
	case reach > 0:
		until = "in part only, as the journal has dropped the first of them"
	}
	if large {
		until += " (large files only while pieces_size holds them, which may be hours)"
	}
	return fmt.Sprintf("%s has skipped %d reports, as its overflow had no room. Once it takes reports again, "+
		"this fills them %s: metctl replay --topic %s --by arrival --from %s --to %s --queue %[1]s ; "+
		"to do without them: metctl subscribe --forget-skipped %[1]s",
		name, s.Count, until, topic, s.From.Format(time.RFC3339), s.To.Format(time.RFC3339))
}

// journalReach returns how long the journal keeps a report, or 0 if that is not known.
func (t *Topic) journalReach(ctx context.Context) time.Duration {
	oldest, err := t.Ledger.Journal.First(ctx, journal.Oldest())
	if err != nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	ages := make(chan string, 1)
	go func() { // A call to the management API cannot be cut short.
		api := t.Records.Store.API
		policies, _ := api.ListPoliciesIn(api.VHost) // With none, the age is not known.
		stream := rabbithole.QueueInfo{Name: t.Names.Journal, Type: topology.Stream}
		age, _ := topology.NewGovernors(policies).Of(stream).Definition["max-age"].(string)
		ages <- age
	}()
	select {
	case age := <-ages:
		return reachOf(oldest.Position, age, time.Now())
	case <-ctx.Done():
		return reachOf(oldest.Position, "", time.Now())
	}
}

// reachOf takes maxAge as a policy has it. The broker does not tell a stream's size, but one that has dropped entries
// holds all that it can.
func reachOf(oldest journal.Position, maxAge string, now time.Time) (reach time.Duration) {
	if last := len(maxAge) - 1; last > 0 {
		units := map[byte]time.Duration{
			'Y': 365 * when.Day, 'M': 31 * when.Day, 'D': when.Day, 'h': time.Hour, 'm': time.Minute, 's': time.Second,
		}
		n, _ := strconv.Atoi(maxAge[:last]) // The broker has checked it.
		reach = time.Duration(n) * units[maxAge[last]]
	}
	if held := now.Sub(oldest.Time); oldest.Offset > 0 && (reach == 0 || held < reach) {
		return held
	}
	return reach
}
