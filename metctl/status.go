package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/api"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show a server's alarms, arrivals, backlogs and latency",
		Description: "It exits with 1 if an alarm stands, or the server cannot tell whether all is well.\n\n" +
			"Example:\n\n   metctl status --server http://localhost:8640",
		Flags: remoteFlags(),
		Action: func(c *cli.Context) error {
			r, err := loadRemote(c)
			if err != nil {
				return err
			}
			return show(c, r, "status", printStatus)
		},
	}
}

func printStatus(s *screen, status api.Status) error {
	s.line("%s (%s) at %s", status.Centre, status.Tier, status.Time.Format(time.RFC3339))
	for _, a := range status.Alarms {
		s.line("ALARM %s %s, since %s: %s", a.Kind, a.Subject, a.Since.Format(time.RFC3339), a.Text)
	}
	unknown := func(t api.TopicStatus) bool { return t.Outage != "" || !t.Ledger.Following }
	well := len(status.Alarms) == 0 && !slices.ContainsFunc(status.Topics, unknown)
	if well {
		s.line("No alarm.")
	}
	for _, t := range status.Topics {
		s.row()
		printTopic(s, t)
	}
	if !well {
		return cli.Exit("", 1)
	}
	return nil
}

func role(t api.TopicStatus) string {
	switch {
	case t.Outage != "":
		return "not known to be served: " + t.Outage
	case t.Active:
		return "active"
	}
	return "standing by"
}

func waiting(t api.TopicStatus) string {
	if t.QueuesRead.IsZero() {
		return "not known: the broker's management API has not answered"
	} else if !t.QueuesKnown {
		return "not known: the broker's management API last answered at " + t.QueuesRead.Format(time.RFC3339)
	}
	w := t.Waiting
	return fmt.Sprintf("%d at stations, %d to dispatch, %d for the uplink, %d for consumers, %d in quarantine",
		w["stations"], w[api.RoleIntake], w[api.RoleUplink]+w[api.RoleParked],
		w[api.RoleSubscriber]+w[api.RoleProcessor], w[api.RoleQuarantine])
}

func printTopic(s *screen, t api.TopicStatus) {
	s.row("topic", t.Topic+", "+role(t))
	if !t.Ledger.Following {
		s.row("ledger", "not at the journal's end, so these figures are behind")
	} else if t.Ledger.Rebuilding {
		s.row("ledger", "rebuilding; it has reached back to "+t.Ledger.Since.Format(time.RFC3339))
	}
	s.row("stations", fmt.Sprintf("%d expected, %d not measurable, %d not in the list",
		t.Stations-t.NotMeasurable, t.NotMeasurable, t.Unlisted))
	n := t.Counts
	s.row("last 2 hours", fmt.Sprintf("%d expected, %s arrived, %s on time, %d missing, %d not yet due",
		n.Expected, percent(n.ArrivalRate), percent(n.OnTimeRate), n.Missing, n.Pending))
	printCauses(s, t.Missing)
	s.row("now", fmt.Sprintf("%.1f reports a second", float64(t.Now.Delivered)/t.Now.Seconds))
	s.row("waiting", waiting(t))
	if a := t.Agents; a.Count > 0 {
		s.row("agents", fmt.Sprintf("%d heard, %d silent, %d not known, %d with a wrong clock",
			a.Count, a.Troubles[api.TroubleSilent], a.Troubles[api.TroubleUnknown], a.Troubles[api.TroubleClock]))
	}
	s.row()
	s.row("last hour", "reports", "median", "p99", "in 1 s", "in 2 s", "in 10 s", "wrong clock")
	for _, h := range t.Hour.Hops {
		if h.Measured+h.WrongClock > 0 {
			s.row(h.Hop, h.Measured, fmt.Sprint(h.Median, " s"), fmt.Sprint(h.P99, " s"), percent(&h.Within1s),
				percent(&h.Within2s), percent(&h.Within10s), h.WrongClock)
		}
	}
}
