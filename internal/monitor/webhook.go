package monitor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const webhookTimeout = 10 * time.Second

// A Webhook posts what has changed among the alarms, as one message.
type Webhook struct {
	URL settings.URL
	// Server names the sender, as in "provincial-relay BEFZ".
	Server string
	// Period is the least time between two messages. An alarm is posted once it has stood that long, so that a blip
	// wakes nobody.
	Period time.Duration
	Alarms *alarm.Set
	Log    zerolog.Logger
}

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

// Run posts until ctx ends. A message that fails is sent again, as things then stand.
func (w Webhook) Run(ctx context.Context) error {
	var told []alarm.Alarm
	return broker.Retry(ctx, w.Log, func(ctx context.Context) error {
		for broker.Sleep(ctx, w.Period) {
			known := identify(told)
			standing := slices.DeleteFunc(w.Alarms.List(), func(a alarm.Alarm) bool {
				return time.Since(a.Since) < w.Period && !known[idOf(a)]
			})
			notice := Notice{
				Server:  w.Server,
				Raised:  group(standing, known),
				Cleared: group(told, identify(standing)),
				MsgType: "text",
			}
			if len(notice.Raised)+len(notice.Cleared) > 0 {
				if err := w.post(ctx, notice); err != nil {
					return fmt.Errorf("post the alarms to %s: %w", w.URL.Reveal().Host, err)
				}
			}
			told = standing
		}
		return nil
	})
}

func idOf(a alarm.Alarm) [2]string { return [2]string{a.Kind, a.Subject} }

func identify(alarms []alarm.Alarm) map[[2]string]bool {
	ids := map[[2]string]bool{}
	for _, a := range alarms {
		ids[idOf(a)] = true
	}
	return ids
}

// group takes alarms in order of their kind.
func group(alarms []alarm.Alarm, except map[[2]string]bool) []AlarmGroup {
	groups := []AlarmGroup{}
	for _, a := range alarms {
		if except[idOf(a)] {
			continue
		}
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

func (w Webhook) post(ctx context.Context, n Notice) error {
	lines := []string{"metrelay " + n.Server}
	for _, g := range n.Raised {
		lines = append(lines,
			fmt.Sprintf("ALARM %s (%d) %s: %s", g.Kind, g.Count, g.Alarms[0].Subject, g.Alarms[0].Text))
	}
	for _, g := range n.Cleared {
		lines = append(lines, fmt.Sprintf("cleared %s (%d) %s", g.Kind, g.Count, g.Alarms[0].Subject))
	}
	n.Text.Content = strings.Join(lines, "\n")
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL.Reveal().String(), bytes.NewReader(body))
	if err != nil {
		return errors.New("the address is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // The address holds a token.
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return errors.New("it answered " + response.Status)
	}
	return nil
}
