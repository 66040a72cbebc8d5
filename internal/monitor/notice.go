package monitor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/metrelay/metrelay/internal/program/alarm"
)

// longestContent is WeCom's limit, in bytes.
const longestContent = 2048

// An AlarmGroup is the alarms of one kind, of which the first few are given.
type AlarmGroup struct {
	Kind   string        `json:"kind"`
	Count  int           `json:"count"`
	Alarms []alarm.Alarm `json:"alarms"`
}

// A Notice is a webhook's message. MsgType and Text are the form that DingTalk's and WeCom's robots read.
type Notice struct {
	Server  string       `json:"server"`
	Raised  []AlarmGroup `json:"raised"`
	Cleared []AlarmGroup `json:"cleared"`
	MsgType string       `json:"msgtype"`
	Text    struct {
		Content string `json:"content"`
	} `json:"text"`
}

// newNotice tells what has changed between two lists of alarms. One that has gained stations counts as raised.
func newNotice(server string, told, standing []alarm.Alarm) Notice {
	var raised, cleared []alarm.Alarm
	before, after := byID(told), byID(standing)
	for _, a := range standing {
		if old, stood := before[a.ID()]; !stood {
			raised = append(raised, a)
		} else if more := gained(old.Stations, a.Stations); len(more) > 0 {
			a.Text = fmt.Sprintf("now also %s: %s", some(more), a.Text)
			raised = append(raised, a)
		}
	}
	for _, a := range told {
		if _, stands := after[a.ID()]; !stands {
			cleared = append(cleared, a)
		}
	}
	n := Notice{Server: server, Raised: group(raised), Cleared: group(cleared), MsgType: "text"}
	n.Text.Content = n.content()
	return n
}

func byID(alarms []alarm.Alarm) map[[2]string]alarm.Alarm {
	found := map[[2]string]alarm.Alarm{}
	for _, a := range alarms {
		found[a.ID()] = a
	}
	return found
}

func gained(before, after []string) []string {
	before = slices.Sorted(slices.Values(before))
	return slices.DeleteFunc(slices.Clone(after), func(station string) bool {
		_, had := slices.BinarySearch(before, station)
		return had
	})
}

// group takes alarms in order of their kind.
func group(alarms []alarm.Alarm) []AlarmGroup {
	groups := []AlarmGroup{}
	for _, a := range alarms {
		if len(groups) == 0 || groups[len(groups)-1].Kind != a.Kind {
			groups = append(groups, AlarmGroup{Kind: a.Kind})
		}
		g := &groups[len(groups)-1]
		if g.Count++; g.Count <= named {
			g.Alarms = append(g.Alarms, a)
		}
	}
	return groups
}

// content has a line for each group. Where they do not fit, each line has an equal share of the room that is left.
func (n Notice) content() string {
	lines := []string{"metrelay " + n.Server}
	for _, g := range n.Raised {
		first := g.Alarms[0]
		lines = append(lines, fmt.Sprintf("ALARM %s (%d) %s: %s", g.Kind, g.Count, first.Subject, first.Text))
	}
	for _, g := range n.Cleared {
		lines = append(lines, fmt.Sprintf("cleared %s (%d) %s", g.Kind, g.Count, g.Alarms[0].Subject))
	}
	if whole := strings.Join(lines, "\n"); len(whole) <= longestContent {
		return whole
	}
	room := longestContent
	for i, line := range lines {
		if share := room/(len(lines)-i) - len("\n"); len(line) > share {
			lines[i] = strings.ToValidUTF8(line[:share-len("…")], "") + "…"
		}
		room -= len(lines[i]) + len("\n")
	}
	return strings.Join(lines, "\n")
}
