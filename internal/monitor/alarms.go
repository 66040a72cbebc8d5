package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	alarmPeriod = 5 * time.Second
	// An alarm names at most this many stations.
	named = 5
)

// watchStations raises one alarm for each kind of trouble, however many stations have it.
// Only a shared account gets its own.
func (t *Topic) watchStations(ctx context.Context) error {
	alarms := alarm.Group{Set: t.Alarms}
	defer alarms.Show(nil)
	for broker.Sleep(ctx, alarmPeriod) {
		found := map[[2]string]string{}
		if t.Active() && t.Ledger.State().Following {
			t.findAgentTrouble(found)
			if err := t.findMissing(found); err != nil {
				return err
			}
		}
		alarms.Show(found)
	}
	return nil
}

func (t *Topic) findAgentTrouble(found map[[2]string]string) {
	now, senders := time.Now(), map[api.Trouble][]string{}
	for _, a := range t.Ledger.Agents() {
		if kind := trouble(a, now); kind != "" {
			senders[kind] = append(senders[kind], a.Sender)
		}
	}
	for _, sender := range senders[api.TroubleTwin] {
		found[[2]string{"twin", sender}] = fmt.Sprintf("two machines are sending as %s: stop the old one, "+
			"or enrol the station again to shut it out", sender)
	}
	for kind, text := range map[api.Trouble]string{
		api.TroubleProblem: "agents that cannot take files: %s; run station-client status there",
		api.TroubleClock:   "stations whose clock is wrong: %s; set the time on their PCs",
	} {
		if len(senders[kind]) > 0 {
			found[[2]string{"agent-" + string(kind), t.Names.Topic}] = fmt.Sprintf(text, some(senders[kind]))
		}
	}
}

// findMissing leaves out, in a province, what the uplink's own alarm explains.
func (t *Topic) findMissing(found map[[2]string]string) error {
	missing, err := t.Missing(recent(time.Now()))
	if !t.Ledger.National {
		delete(missing.Causes, api.CauseUplink)
	}
	var parts []string
	for _, cause := range slices.Sorted(maps.Keys(missing.Causes)) {
		parts = append(parts, fmt.Sprintf("%d %s", missing.Causes[cause], cause))
	}
	if len(parts) > 0 {
		found[[2]string{"missing", t.Names.Topic}] = fmt.Sprintf("reports of the last two hours are missing (%s); "+
			"see metctl missing", strings.Join(parts, ", "))
	}
	return err
}

func some(names []string) string {
	if slices.Sort(names); len(names) > named {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:named], ", "), len(names)-named)
	}
	return strings.Join(names, ", ")
}
