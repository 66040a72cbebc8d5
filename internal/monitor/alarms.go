package monitor

import (
	"context"
	"fmt"
	"maps"
	"math"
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
	// silentAlarmFor ends the alarm for an agent that was taken out of use.
	silentAlarmFor = 24 * time.Hour
)

// watchStations raises one alarm for each kind of trouble, however many stations have it.
// Only a shared account gets its own.
func (t *Topic) watchStations(ctx context.Context) error {
	alarms := alarm.Group{Set: t.Alarms}
	defer alarms.Show(nil)
	for broker.Sleep(ctx, alarmPeriod) {
		if t.Active() && t.Outage().Reason != "" {
			continue // Nothing is heard, so nothing is known to have cleared.
		}
		var found []alarm.Alarm
		if t.Active() && t.Ledger.State().Following {
			missing, err := t.missingAlarms()
			if err != nil {
				return err
			}
			found = append(t.agentAlarms(), missing...)
		}
		alarms.ShowAlarms(found)
	}
	return nil
}

func (t *Topic) agentAlarms() (found []alarm.Alarm) {
	now, senders := t.now(), map[api.Trouble][]string{}
	for _, a := range t.Ledger.Agents() {
		if kind := now.trouble(a); kind != "" && now.Sub(a.Heard) < silentAlarmFor {
			senders[kind] = append(senders[kind], a.Sender)
		}
	}
	for _, sender := range senders[api.TroubleTwin] {
		found = append(found, alarm.Alarm{Kind: "twin", Subject: sender, Text: fmt.Sprintf(
			"two machines are sending as %s: stop the old one, or enrol the station again to shut it out", sender)})
	}
	for kind, text := range map[api.Trouble]string{
		api.TroubleSilent:  "agents that have gone silent: %s; check their PCs and lines",
		api.TroubleProblem: "agents that cannot take files: %s; run station-client status there",
		api.TroubleHeld:    "agents that hold a file which is not whole: %s; run station-client status there",
		api.TroubleClock:   "stations whose clock is wrong: %s; set the time on their PCs",
	} {
		if stations := senders[kind]; len(stations) > 0 {
			found = append(found, t.stationAlarm("agent-"+string(kind), fmt.Sprintf(text, some(stations)), stations))
		}
	}
	return found
}

// missingAlarms leaves out what the centre's own alarms explain.
func (t *Topic) missingAlarms() ([]alarm.Alarm, error) {
	explained := func(c api.Cause) bool { return c == api.CauseCentre || c == api.CauseUplink && !t.Ledger.National }
	q := recent(time.Now())
	q.Limit, q.stationsOnly, q.without = math.MaxInt, true, explained
	missing, err := t.Missing(q)
	if err != nil || missing.Count == 0 {
		return nil, err
	}
	var causes, stations []string
	for _, cause := range slices.Sorted(maps.Keys(missing.Causes)) {
		causes = append(causes, fmt.Sprintf("%d %s", missing.Causes[cause], cause))
	}
	for _, debtor := range missing.Stations {
		stations = append(stations, debtor.Station)
	}
	text := fmt.Sprintf("reports of the last two hours are missing (%s), from %s; see metctl missing",
		strings.Join(causes, ", "), some(stations))
	return []alarm.Alarm{t.stationAlarm("missing", text, stations)}, nil
}

// stationAlarm is quiet if the list says that none of its stations may wake anyone.
func (t *Topic) stationAlarm(kind, text string, stations []string) alarm.Alarm {
	no := []string{"no", "n", "false", "0", "否", "不"}
	stations = slices.DeleteFunc(stations, func(station string) bool {
		return slices.Contains(no, strings.ToLower(t.Stations.Lookup(station, "wake")))
	})
	return alarm.Alarm{Kind: kind, Subject: t.Names.Topic, Text: text, Stations: stations, Quiet: len(stations) == 0}
}

func some(names []string) string {
	if slices.Sort(names); len(names) > named {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:named], ", "), len(names)-named)
	}
	return strings.Join(names, ", ")
}
