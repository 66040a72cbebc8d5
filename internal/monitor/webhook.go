package monitor

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	webhookTimeout = 10 * time.Second
	longestReply   = 64 << 10
)

// A Webhook posts what has changed among the alarms, as one message.
type Webhook struct {
	URL settings.URL
	// Secret, if set, signs each post as DingTalk demands.
	Secret string
	// Server names the sender, as in "provincial-relay BEFZ".
	Server string
	// Period is the least time between two posts, failed ones too. An alarm is posted once it has stood that long, so
	// that a blip wakes nobody.
	Period time.Duration
	Alarms *alarm.Set
}

// Run posts until ctx ends. A message that fails is sent again, as things then stand.
func (w Webhook) Run(ctx context.Context) error {
	var told []alarm.Alarm
	host := w.URL.Reveal().Host
	for broker.Sleep(ctx, w.Period) {
		known := byID(told)
		standing := slices.DeleteFunc(w.Alarms.List(), func(a alarm.Alarm) bool {
			_, posted := known[a.ID()]
			return !posted && (a.Quiet || time.Since(a.Since) < w.Period)
		})
		if notice := newNotice(w.Server, told, standing); len(notice.Raised)+len(notice.Cleared) > 0 {
			if err := w.post(ctx, notice); err != nil {
				w.Alarms.Put(alarm.Alarm{
					Kind: "webhook", Subject: host, Text: "alarms cannot be posted: " + err.Error(), Quiet: true,
				})
				continue
			}
		}
		w.Alarms.Clear("webhook", host)
		told = standing
	}
	return nil
}

func (w Webhook) post(ctx context.Context, n Notice) error {
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.address(time.Now()), bytes.NewReader(body))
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
	// DingTalk and WeCom refuse with the status 200. Other receivers may answer anything.
	var reply struct {
		Code    int    `json:"errcode"`
		Message string `json:"errmsg"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, longestReply)).Decode(&reply) == nil && reply.Code != 0 {
		return fmt.Errorf("it answered with the errcode %d: %.200s", reply.Code, reply.Message)
	}
	return nil
}

func (w Webhook) address(now time.Time) string {
	address := w.URL.Reveal()
	if w.Secret != "" {
		timestamp := strconv.FormatInt(now.UnixMilli(), 10)
		signature := hmac.New(sha256.New, []byte(w.Secret))
		signature.Write([]byte(timestamp + "\n" + w.Secret))
		query := address.Query()
		query.Set("timestamp", timestamp)
		query.Set("sign", base64.StdEncoding.EncodeToString(signature.Sum(nil)))
		address.RawQuery = query.Encode()
	}
	return address.String()
}
